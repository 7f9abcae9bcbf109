"""How the tests compile, and what they have compiled. Importing this does not start JAX."""

import contextlib

# The tests mostly wait for the compiler, and these cut that by a third to three quarters, depending
# on the version of JAX.
QUICK_FLAGS = " ".join(
    [
        "--xla_backend_optimization_level=0",
        "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters=true",
        "--xla_llvm_disable_expensive_passes=true",
        "--xla_cpu_parallel_codegen_split_count=1",  # each core has a test of its own
    ]
)


@contextlib.contextmanager
def compilations():
    """Yield a list that gains the name of each program that is compiled."""
    import jax

    names = []

    def listen(event, *_, fun_name=None, **__):
        if event.endswith("backend_compile_duration"):
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
