"""NumPy or JAX, blocks of rows, doubled arithmetic, tracing and compiled programs."""
