"""The problem when the loss is `rss`: its Hessian is constant, and its data may be centred."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import jax.numpy as jnp
from jax import Array

from jaxreg.arrays import Scalar
from jaxreg.engine.closed_form.factor import Factor
from jaxreg.engine.closed_form.standardise import Survey
from jaxreg.engine.descent import distance
from jaxreg.engine.descent.curvature import Hessian, Search
from jaxreg.engine.descent.problem import (
    Batch,
    Norm,
    Problem,
    in_columns,
    moments,
    survey_in,
    taylor_series,
)
from jaxreg.engine.descent.robust import Bulk
from jaxreg.engine.numerics.backend import Linear, solve_symmetric
from jaxreg.engine.numerics.rows import LARGE_BLOCK, Rows, cached_block_size, sum_over_blocks
from jaxreg.engine.numerics.tracing import derivative_only
from jaxreg.loss import rss

BLOCK_MARGIN = 2  # for the rounding of the terms themselves


def rss_problem(
    rows: Rows,
    ridge: Array,
    summary: Factor | Survey,
    bulk: Bulk | None = None,
    *,
    scale: bool,
    x_is_centred: bool = False,
    in_blocks: bool = False,
) -> "RssProblem":
    """With `scale`, the loss sees centred data, so that large offsets cost no digits.

    `in_blocks` centres `X` a block at a time, with no copy. It is not for derivatives in `X`.
    """
    y, d = in_columns(rows.y), rows.X.shape[1]
    survey = survey_in(summary)
    frame = row_frame = summary.frame.identity()
    if scale:
        frame = summary.frame
        # What is left of the means, once their rounded values are subtracted.
        left = survey.origin - jnp.hstack([frame.x_mean, frame.y_mean]) + survey.offset
        row_frame = row_frame._replace(x_mean=left[:d], x_gain=frame.x_gain)
        rows = rows._replace(y=(rows.y - frame.y_mean - left[d:]) / frame.y_scale)
    x_origin = frame.x_mean if scale and not x_is_centred else None
    if not in_blocks:
        rows, x_origin = _centred(rows, x_origin), None
    return RssProblem(
        loss=rss,
        rows=rows,
        ridge=ridge,
        row_frame=row_frame,
        frame=frame,
        loss_unit=jnp.ones_like(summary.total),
        y=y,
        summary=summary,
        bulk=bulk or Bulk(summary.frame.y_mean, summary.frame.y_scale),
        scaled=scale,
        x_origin=x_origin,
    )


def _centred(rows: Rows, x_origin: Array | None) -> Rows:
    return rows if x_origin is None else rows._replace(X=rows.X - x_origin)


@dataclass(frozen=True, kw_only=True)
class RssProblem(Problem):
    x_origin: Array | None  # what has yet to be subtracted from each block

    def sum_over(self, rows: Rows, term: Callable[[Rows], Array]) -> Array:
        def of_block(block: Rows) -> Array:
            return term(_centred(block, self.x_origin))

        if self.x_origin is not None and rows.X.size > LARGE_BLOCK:
            return sum_over_blocks(of_block, rows)
        return of_block(rows)

    def summing_error(self) -> float:
        """A sum of n terms loses less in blocks of b: `sqrt(b / n + 1 / b)` times as much."""
        n = len(self.y)
        b = n if self.x_origin is None else cached_block_size(self.rows)
        return min(BLOCK_MARGIN * (b / n + 1 / b) ** 0.5, 1)

    def y_scale(self) -> Array:
        return self.summary.frame.y_scale

    def relative_curvature(self, theta: Array, batch: Batch) -> Array:
        return jnp.asarray(batch.share, theta.dtype)

    def residual_size(self, theta: Array) -> Array:
        """The root mean square."""
        unit = self.y_scale()
        return unit * jnp.sqrt(self.squared_residuals(theta, unit) / self.summary.total)

    def is_within(
        self, norm: Norm, theta: Array, gradient: Array, tolerance: Array, search: Search
    ) -> Array:
        """On a quadratic, Newton's step is the way to the optimum."""
        size = (self.y_spread(theta) + self.residual_size(theta)) / self.frame.y_scale
        step, settled = self.hessian.newton_step(gradient, size, search)
        return settled & (norm(step) <= 1)

    def has_small_excess(self, theta: Array, gradient: Array, rtol: Scalar, passes: Array) -> Array:
        return distance.small_by_excess(self, theta, gradient, rtol, passes)

    def objective_about(self, anchor: Array) -> Callable[[Array], Array]:
        return taylor_series(self.objective, anchor)

    def solve_linear(self, times: Linear, vector: Array, hessian: Hessian) -> Array:
        return solve_symmetric(times, vector, lambda _, v: hessian.solve(v))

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
