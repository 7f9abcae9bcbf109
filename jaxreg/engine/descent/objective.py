"""The `loss` that a rule is given: the user's loss as a function of one array."""

from dataclasses import dataclass

import jax
from jax import Array

from jaxreg.arrays import Scalar
from jaxreg.engine.descent.problem import Batch, Problem


@jax.tree_util.register_static  # so that a rule can keep it in its state, as SVRG does
@dataclass(frozen=True, eq=False)
class Objective:
    """`loss(params)` is `rss`, or the user's own loss, on `batch`, with its share of the ridge."""

    problem: Problem
    batch: Batch

    @classmethod
    def of_all_rows(cls, problem: Problem) -> "Objective":
        return cls(problem, Batch(problem.rows, share=1.0))

    def __call__(self, params: Array) -> Array:
        return self.problem.objective(params, self.batch)

    @property
    def share(self) -> Scalar:
        """The fraction of all the rows that are in this batch."""
        return self.batch.share

    def radius(self) -> Array:
        """A length for `params` that moves the fitted values by about the spread of `y`."""
        return self.problem.radius()

    def largest_curvature(self) -> Array:
        """The largest eigenvalue of the Hessian that `rss` has on all the rows."""
        return self.problem.hessian.largest_eigenvalue()

    def smallest_curvature(self, params: Array) -> Array:
        """This batch's part of the smallest curvature: an estimate from below, or 0 for none."""
        bound = self.problem.hessian.smallest_eigenvalue_bound()
        return bound * self.problem.relative_curvature(params, self.batch)

    def gradient_rounding(self, params: Array) -> Array:
        """For each entry of the gradient of `rss` on all the rows, the size of its rounding."""
        rounding = self.problem.gradient_rounding(self.problem.residual_size(params))
        return jax.lax.stop_gradient(self.problem.summing_error() * rounding)
