"""All that the loop of `solvers/minimise.py` leans on."""
