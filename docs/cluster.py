"""Fit one line to rows that are spread over several machines.

On each machine: python cluster.py HOST:PORT N_PROCESSES THIS_PROCESS
HOST is the machine of process 0. Every process gets the same answer.
"""

import sys

import jax
import numpy as np

import jaxreg

coordinator, n_processes, process = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
jax.distributed.initialize(
    coordinator,
    n_processes,
    process,
    coordinator_bind_address=coordinator,
    cluster_detection_method="deactivate",
)

# Load this process's own rows here. All devices need equally many: pad with rows of weight 0.
rng = np.random.default_rng(process)
my_x = rng.normal(size=20_000)
my_y = 1 + (2 + process) * my_x + rng.normal(size=len(my_x))

rows = jax.NamedSharding(jax.make_mesh((jax.device_count(),), ("rows",)), jax.P("rows"))
x, y = (jax.make_array_from_process_local_data(rows, mine) for mine in (my_x, my_y))

print("least squares: slope", np.asarray(jaxreg.least_squares(x, y).coef)[0])
print("gradient descent: slope", np.asarray(jaxreg.gradient_descent(x, y).coef)[0])
print("SGD: slope", np.asarray(jaxreg.sgd(x, y, key=jax.random.key(0)).coef)[0])
