"""The problem when the loss is `rss`: its Hessian is constant, and its data may be centred."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.arrays import Scalar
from jaxreg.engine import distance
from jaxreg.engine.bulk import Bulk
from jaxreg.engine.problem import (
    Batch,
    Norm,
    Problem,
    in_columns,
    moments,
    sum_of_squares,
    taylor_series,
)
from jaxreg.linalg.backend import Linear
from jaxreg.linalg.factor import Factor
from jaxreg.linalg.rows import MANY_COLUMNS, Rows
from jaxreg.loss import rss
from jaxreg.tracing import derivative_only


def rss_problem(
    rows: Rows,
    ridge: Array,
    factor: Factor,
    bulk: Bulk | None = None,
    *,
    scale: bool,
    x_is_centred: bool = False,
) -> "RssProblem":
    """With `scale`, the loss sees centred data, so that large offsets cost no digits."""
    y, d = in_columns(rows.y), rows.X.shape[1]
    frame = row_frame = factor.frame.identity()
    if scale:
        frame = factor.frame
        # What is left of the means, once their rounded values are subtracted.
        left = (
            factor.survey.origin - jnp.hstack([frame.x_mean, frame.y_mean]) + factor.survey.offset
        )
        row_frame = row_frame._replace(x_mean=left[:d], x_gain=frame.x_gain)
        rows = rows._replace(
            X=rows.X if x_is_centred else rows.X - frame.x_mean,
            y=(rows.y - frame.y_mean - left[d:]) / frame.y_scale,
        )
    return RssProblem(
        loss=rss,
        rows=rows,
        ridge=ridge,
        row_frame=row_frame,
        frame=frame,
        loss_unit=jnp.ones_like(factor.total),
        y=y,
        factor=factor,
        bulk=bulk or Bulk(factor.frame.y_mean, factor.frame.y_scale),
        scaled=scale,
    )


@dataclass(frozen=True)
class RssProblem(Problem):
    def y_scale(self) -> Array:
        return self.factor.frame.y_scale

    def relative_curvature(self, theta: Array, batch: Batch) -> Array:
        return jnp.asarray(batch.share, theta.dtype)

    def residual_size(self, theta: Array) -> Array:
        """The root mean square."""
        unit = self.y_scale()
        squares = sum_of_squares(self.residuals(theta) / unit, self.rows.weights)
        return unit * jnp.sqrt(squares / self.factor.total)

    def is_within(self, norm: Norm, theta: Array, gradient: Array, tolerance: Array) -> Array:
        """On a quadratic, Newton's step is the way to the optimum."""
        return norm(self.hessian.solve(gradient)) <= 1

    def has_small_excess(self, theta: Array, gradient: Array, rtol: Scalar) -> Array:
        return distance.small_by_excess(self, theta, gradient, rtol)

    def objective_about(self, anchor: Array) -> Callable[[Array], Array]:
        return taylor_series(self.objective, anchor)

    def solve_linear(self, hessian: Linear, vector: Array, precondition: Linear) -> Array:
        def solve(times: Linear, v: Array) -> Array:
            first = precondition(v)
            if len(v) <= MANY_COLUMNS:
                return first
            return first + precondition(v - times(first))  # a large factor may be rougher

        return jax.lax.custom_linear_solve(hessian, vector, solve, transpose_solve=solve)

    def following_the_data(self) -> Self:
        y = in_columns(self.rows.y)
        mean, variance = moments(y, self.rows.weights, self.frame)
        shift, growth = derivative_only(mean), jnp.sqrt(1 + derivative_only(variance))
        frame = self._follow_columns(self.frame)
        return replace(
            self,
            rows=self.rows._replace(y=((y - shift) / growth).reshape(self.rows.y.shape)),
            row_frame=self._follow_columns(self.row_frame),
            frame=frame._replace(
                y_mean=frame.y_mean + shift * frame.y_scale, y_scale=frame.y_scale * growth
            ),
        )
