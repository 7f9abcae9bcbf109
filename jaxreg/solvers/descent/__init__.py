"""What GD, SGD and optax share: the scaled problem, the loop, its stops and its batches."""
