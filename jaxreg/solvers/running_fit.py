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
    """What least squares needs to know of the rows so far, as a pytree of fixed shapes.

    No method changes a fit: `update` and `merge` return a new one. It stays in the precision of the
    first JAX array that it sees, and a merge takes the lower of two.

    Its leaves are the first seven fields below, in that order. They are a stored format, which
    every later release opens. With `d` features and `k` targets, they describe `A = sqrt(weights) *
    [1, X - origin, y - origin]`.

    Attributes:
        origin: A point near the means of `X` and `y`, of shape `(d + k,)`; zeros with no intercept.
        triangle: An upper triangle of side `1 + d + k`, for the earlier rows.
        recent: Another, so that `triangle.T @ triangle + recent.T @ recent` is `A.T @ A`.
        updates: How many updates each of those two has had, of shape `(2,)`.
        count: The rows that have weight. It decays as their weights do, down to `1 + d`, and is NaN
            after an invalid traced weight or decay.
        precision: The coarsest machine epsilon that each column has come in, of shape `(d + k,)`; 0
            for integers.
        tangent: Zeros in the shape of `triangle`, through which derivatives flow.
        n_targets: As it was given to `empty`.
        intercept: As it was given to `empty`.

    >>> fit = RunningFit.empty(1).update([0, 1], [1, 3]).update([2], [5])
    >>> fit.solve().coef.round(12)
    array([2.])
    """

    @classmethod
    def empty(
        cls, n_features: int, n_targets: int | None = None, *, intercept: bool = True
    ) -> Self:
        """A fit to no rows.

        Args:
            n_features: The columns that each `X` will have.
            n_targets: The columns that each `y` will have. Unset, `y` has one dimension.
            intercept: As for `least_squares`.
        """
        return running.empty(cls, n_features, n_targets, intercept)

    def update(
        self, X: ArrayLike, y: ArrayLike, weights: ArrayLike | None = None, *, decay: Scalar = 1.0
    ) -> Self:
        """A fit with these rows too. Columns are matched by position.

        A batch with a NaN raises. Under a transform it makes `solve` fail from then on, and
        `covariance` and `leverage` NaN.

        Args:
            X, y, weights: As for `least_squares`.
            decay: What the weights of all earlier rows are first multiplied by.
        """
        return running.update(self, X, y, weights, decay, throw=True)

    def merge(self, other: Self) -> Self:
        """A fit with the rows of both.

        Args:
            other: A fit with the same features, targets and intercept.
        """
        return running.merge(self, other)

    def merge_across(self, axis_name: Any) -> Self:
        """A fit with the rows of all the members of a `shard_map`, `pmap` or `vmap`.

        Args:
            axis_name: The name that the transform gives its axis.
        """
        return running.merge_across(self, axis_name)

    def solve(self, ridge: ArrayLike = 0.0, throw: bool = True) -> Solution:
        """The `Solution` of `least_squares` on the same rows, to the accuracy of QR.

        Args:
            ridge, throw: As for `least_squares`.
        """
        return running.solve(self, ridge, throw)[0]

    def covariance(self, ridge: ArrayLike = 0.0) -> Array:
        """`inverse(A.T @ W @ A + ridge)` for `A = [1, X]`. Multiply it by the noise's variance.

        The intercept comes first, and has no ridge; if there is none, its row and column are 0. If
        the solution is not unique, this is the covariance of the one that `solve` gives, so give a
        bandit or a Bayesian layer a ridge.

        Args:
            ridge: As for `least_squares`.
        """
        return running.covariance(self, ridge)

    def leverage(self, X: ArrayLike, ridge: ArrayLike = 0.0) -> Array:
        """`a @ covariance @ a` for each row `a` of `[1, X]`: the variance of its fitted value.

        Args:
            X, ridge: As for `least_squares`.
        """
        return running.leverage(self, X, ridge)

    def __repr__(self) -> str:
        return (
            f"RunningFit(n_features={self.n_features}, n_targets={self.n_targets}, "
            f"intercept={self.intercept}, count={self.count})"
        )
