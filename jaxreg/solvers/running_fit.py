"""Least squares on rows that keep coming, as a pytree that can live inside `jit` and `scan`.

The RSS depends on the data only through the triangle R from the QR decomposition of `[1, X, y]`,
since `R.T @ R` holds all their products. And the R of two stacked triangles is that of all their
rows. So only a triangle is kept. Summing the products themselves would square the condition number.
"""

from dataclasses import dataclass
from typing import Any, Self

import jax

from jaxreg.arrays import Array, ArrayLike, Scalar
from jaxreg.engine import running
from jaxreg.engine.closed_form.running import Summary
from jaxreg.engine.solution import Solution


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class RunningFit(Summary):
    """What least squares needs to know of the rows so far, in arrays of fixed shapes.

    No method changes a fit: `update` and `merge` return a new one.

    >>> fit = RunningFit.empty(1).update([0, 1], [1, 3]).update([2], [5])
    >>> fit.solve().coef.round(12)
    array([2.])
    """

    @classmethod
    def empty(
        cls, n_features: int, n_targets: int | None = None, *, intercept: bool = True
    ) -> Self:
        """A fit to no rows. With `n_targets` unset, each `y` has one dimension."""
        return running.empty(cls, n_features, n_targets, intercept)

    def update(
        self, X: ArrayLike, y: ArrayLike, weights: ArrayLike | None = None, *, decay: Scalar = 1.0
    ) -> Self:
        """With these rows too. `decay` first multiplies the weights of all the earlier ones."""
        return running.update(self, X, y, weights, decay, throw=True)

    def merge(self, other: Self) -> Self:
        """With the rows of `other` too."""
        return running.merge(self, other)

    def merge_across(self, axis_name: Any) -> Self:
        """With the rows of all the fits along a named axis of `shard_map`, `pmap` or `vmap`."""
        return running.merge_across(self, axis_name)

    def solve(self, ridge: ArrayLike = 0.0, throw: bool = True) -> Solution:
        """What `least_squares` gives on the same rows, to the accuracy of QR."""
        return running.solve(self, ridge, throw)[0]

    def covariance(self, ridge: ArrayLike = 0.0) -> Array:
        """`inverse(A.T @ W @ A + ridge)` for `A = [1, X]`, so the intercept comes first.

        Multiply it by the variance of the noise. If the solution is not unique, this is the
        covariance of the one that `solve` gives.
        """
        return running.covariance(self, ridge)

    def leverage(self, X: ArrayLike, ridge: ArrayLike = 0.0) -> Array:
        """`a @ covariance @ a` for each row `a` of `[1, X]`: the variance of its fitted value."""
        return running.leverage(self, X, ridge)

    def __repr__(self) -> str:
        return (
            f"RunningFit(n_features={self.n_features}, n_targets={self.n_targets}, "
            f"intercept={self.intercept}, count={self.count})"
        )
