"""Standardise, factor, solve and refine, by columns or by rows."""
