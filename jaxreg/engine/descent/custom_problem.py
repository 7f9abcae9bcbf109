"""The problem for any loss but `rss`. It sees the data as given, and its curvature varies."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.arrays import Scalar
from jaxreg.engine.closed_form.factor import Factor
from jaxreg.engine.closed_form.standardise import Survey, is_constant
from jaxreg.engine.descent import distance
from jaxreg.engine.descent.curvature import Hessian, Search
from jaxreg.engine.descent.problem import Batch, Norm, Problem, in_columns, moments
from jaxreg.engine.descent.robust import MAJORITY, Bulk, has_weight, typical
from jaxreg.engine.inputs.user_loss import call_loss
from jaxreg.engine.numerics.backend import Linear, finite_part, solve_symmetric
from jaxreg.engine.numerics.frame import Frame, reciprocal
from jaxreg.engine.numerics.rows import Rows
from jaxreg.engine.numerics.tracing import if_wanted
from jaxreg.loss import Loss, Params, predict

OUTLIER = 100  # typical spreads from the centre; nearer rows change the scale too little to matter
HIDDEN = 4  # tolerances; in float32, fewer would refuse an exact fit, where no slopes cancel


def custom_problem(
    loss: Loss, rows: Rows, ridge: Array, summary: Factor | Survey, bulk: Bulk, *, scale: bool
) -> "CustomProblem":
    loss, y, frame = partial(call_loss, loss), in_columns(rows.y), summary.frame.identity()
    if scale:
        y_mean, y_scale = _moments_of_the_bulk(loss, rows, summary.frame, bulk)
        # One scale for all targets, since the loss may tie them together.
        frame = summary.frame._replace(y_mean=y_mean, y_scale=frame.y_scale * y_scale.max())
    return CustomProblem(
        loss=loss,
        rows=rows,
        ridge=ridge,
        row_frame=frame,
        frame=frame,
        loss_unit=frame.y_scale[0] ** 2,
        y=y,
        summary=summary,
        bulk=bulk,
        scaled=scale,
    )


def _moments_of_the_bulk(loss: Loss, rows: Rows, frame: Frame, bulk: Bulk) -> tuple[Array, Array]:
    """The mean and standard deviation of `y`, without the outliers that a robust loss ignores."""
    y, counted, (centre, spread) = in_columns(rows.y), has_weight(rows.weights), bulk
    count = jnp.broadcast_to(counted, y.shape).sum(0)
    mostly_equal = (counted & (y == centre)).sum(0) > MAJORITY * count
    inlier = abs(y - centre) <= jnp.where(mostly_equal, 0, OUTLIER * spread)
    w = jnp.where(inlier, 1 if rows.weights is None else rows.weights[:, None], 0).astype(y.dtype)
    origin = frame.intercept_gain * centre
    unit = spread + abs(centre - origin)
    mean, variance = moments(jnp.where(inlier, y - origin, 0) * reciprocal(unit), w, frame)
    deviation = unit * jnp.sqrt(jnp.where(variance > 0, variance, 1))

    constant = (variance == 0) | is_constant(deviation, centre)
    fallback = _scale_by_slopes(loss, rows, centre).clip(max=frame.y_scale)
    return origin + unit * mean, jnp.where(constant, fallback, deviation)


def _scale_by_slopes(loss: Loss, rows: Rows, centre: Array) -> Array:
    """For a bulk with no spread: the residual at which `rss` has the other rows' mean slope."""
    targets = rows.y.shape[1:]
    flat_line = Params(
        centre.reshape(targets), jnp.zeros((rows.X.shape[1], *targets), rows.y.dtype)
    )
    slopes = jax.lax.stop_gradient(_slopes(loss, flat_line, rows))
    count = (slopes > 0).sum(0, dtype=slopes.dtype)
    return jnp.where(count > 0, slopes.sum(0) * reciprocal(2 * count), np.inf)


def _slopes(loss: Loss, params: Params, rows: Rows) -> Array:
    """The size of the loss's derivative in each `y`, per unit of weight; 0 if it has none."""
    slopes = abs(in_columns(jax.grad(loss, 2)(params, *rows)))
    slopes *= 1 if rows.weights is None else reciprocal(rows.weights)[:, None]
    return finite_part(slopes)


@dataclass(frozen=True)
class CustomProblem(Problem):
    def y_scale(self) -> Array:
        return _moments_of_the_bulk(self.loss, self.rows, self.summary.frame, self.bulk)[1]

    def y_spread(self, theta: Array) -> Array:
        """If most rows are equal, the rest may be outliers, so it is at most what is fitted."""
        fitted = in_columns(jnp.asarray(predict(self.params(theta), self.rows.X)))
        away = abs(fitted - self.bulk.centre)
        farthest = away.max(0, where=has_weight(self.rows.weights), initial=0)
        spread = super().y_spread(theta)
        return jnp.where(self.bulk.spread > 0, spread.clip(max=farthest), spread)

    def relative_curvature(self, theta: Array, batch: Batch) -> Array:
        """Measured in the intercept, where that of `rss` is twice the total weight."""
        intercept, coef = self.params(theta, self.row_frame)
        slope = jax.grad(lambda intercept: self.loss(Params(intercept, coef), *batch.rows))
        curvature = jax.linearize(slope, intercept)[1](jnp.ones_like(intercept))
        # A loss such as |r|**1.5 has none where a residual is exactly 0.
        return finite_part(curvature) / (2 * self.summary.total)

    def residual_size(self, theta: Array) -> Array:
        """A typical one, which outliers do not change."""
        sizes = abs(in_columns(self.residuals(theta, self.rows)))
        return typical(sizes, has_weight(self.rows.weights))

    def is_within(
        self, norm: Norm, theta: Array, gradient: Array, tolerance: Array, search: Search
    ) -> Array:
        """Newton's step `u`, by the loss's own Hessian, is short, and the slope bears it out.

        The Hessian holds only at `theta`. But a convex loss has its minimum along `u` within the
        tolerance if it is rising again at the edge: `u @ gradient(theta - u / norm(u)) <= 0`.
        """
        gradient_of = jax.grad(self.objective)
        hessian_times = jax.linearize(gradient_of, theta)[1]
        slope = self._typical_slope(theta)
        curvature = self.relative_curvature(theta, Batch(self.rows, share=1.0)).mean()
        step, solved = self.hessian.other_newton_step(
            hessian_times, gradient, slope, curvature, search
        )
        to_edge = step * reciprocal(norm(step))
        rising = (to_edge * gradient_of(theta - to_edge)).sum() <= 0

        def is_balanced() -> Array:
            imbalance = self._imbalance(gradient * reciprocal(slope), search.passes)
            # The solve keeps half the digits, so one steep row could hide all others in the rest.
            hidden = imbalance * np.finfo(theta.dtype).eps ** 0.5
            return jnp.where(solved, hidden <= HIDDEN * tolerance, imbalance <= tolerance)

        near = if_wanted(rising & ((norm(step) <= 1) | ~solved), is_balanced)
        return near & (gradient.any() | ~self._is_on_a_plateau(theta))

    def _is_on_a_plateau(self, theta: Array) -> Array:
        """A bounded loss, such as Tukey's, is flat at its highest if it gives up on every row."""
        params, (X, y, weights) = self.params(theta), self.rows
        of_a_perfect_fit = self.loss(params, X, predict(params, X), weights)
        imperfect = self.loss(params, X, y, weights) > of_a_perfect_fit
        return imperfect & ~_slopes(self.loss, params, self.rows).any()

    def _typical_slope(self, theta: Array) -> Array:
        """Of one row's loss, for each target, in the objective's units."""
        slopes = _slopes(self.loss, self.params(theta), self.rows)
        return typical(slopes, slopes > 0) * (self.frame.y_scale / self.loss_unit)

    def _imbalance(self, gradient: Array, passes: Array) -> Array:
        """What is left of the rows' slopes once they cancel, for a `gradient` in typical slopes.

        It is `sqrt(2 * gradient @ inverse(H) @ gradient / total)`, with H the Hessian of `rss`.
        For `rss` itself, that is about the root of the excess over the RSS.
        """
        residual = jnp.full_like(gradient[0], 0.5)  # at which `rss` has a slope of 1
        search = Search(passes, too_long=lambda _: jnp.zeros((), bool))
        step, settled = self.hessian.newton_step(gradient, residual, search)
        left = abs((gradient * step).sum(0)).max()
        return jnp.where(settled, jnp.sqrt(2 * left / self.summary.total), np.inf)

    def has_small_excess(self, theta: Array, gradient: Array, rtol: Scalar, passes: Array) -> Array:
        """An outlier can make the minimum as large as it likes, so go by the distance."""
        return distance.small_by_distance(self, theta, gradient, rtol, passes)

    def solve_linear(self, times: Linear, vector: Array, hessian: Hessian) -> Array:
        return solve_symmetric(times, vector, hessian.solve_other)

    def following_the_data(self) -> Self:
        frame = self._follow_columns(self.frame)  # the moments of `y` have theirs already
        return replace(self, frame=frame, row_frame=frame)
