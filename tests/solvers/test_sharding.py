import ipaddress
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.compiling import QUICK_FLAGS
from tests.oracles import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.as_users_compile]  # so on the newest JAX
ENV = {**os.environ, "JAX_PLATFORMS": "cpu", "PYTHONPATH": str(ROOT), "XLA_FLAGS": QUICK_FLAGS}


def test_four_devices_agree_and_exchange_only_summaries():
    program = Path(__file__).with_name("sharded_program.py")
    run = subprocess.run([sys.executable, program], env=ENV, capture_output=True, text=True)
    assert run.stdout == "agreed\n", run.stderr


def test_two_processes_each_hold_only_their_own_rows():
    # Gloo binds whatever the host's name resolves to.
    try:
        addresses = [info[4][0] for info in socket.getaddrinfo(socket.gethostname(), None)]
    except socket.gaierror:
        pytest.skip("this host's name does not resolve")
    if not all(ipaddress.ip_address(address).is_loopback for address in addresses):
        pytest.skip("this host's name does not resolve to loopback")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        coordinator = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, ROOT / "docs" / "cluster.py", coordinator, "2"]
    processes = [
        subprocess.Popen([*command, str(i)], env=ENV, stdout=subprocess.PIPE, text=True)
        for i in range(2)
    ]
    try:
        outputs = [process.communicate(timeout=180)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0]
    # Process i makes its rows with slope 2 + i, so only both together give 2.5.
    for output in outputs:
        slopes = [float(line.split()[-1]) for line in output.splitlines() if "slope" in line]
        assert slopes == pytest.approx([2.5] * 3, abs=0.03)
