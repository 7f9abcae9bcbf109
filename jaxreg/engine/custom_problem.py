"""The problem for any loss but `rss`. It sees the data as given, and its curvature varies."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.engine.bulk import Bulk, has_weight, typical
from jaxreg.engine.problem import Linear, Norm, Problem, in_columns, moments
from jaxreg.engine.user_loss import call_loss
from jaxreg.linalg.conjugate_gradient import truncated_cg
from jaxreg.linalg.factor import Factor, is_constant
from jaxreg.linalg.frame import reciprocal
from jaxreg.linalg.rows import Rows
from jaxreg.loss import Loss, Params

OUTLIER = 100  # typical spreads from the centre; nearer rows change the scale too little to matter
HIDDEN = 4  # tolerances; in float32, fewer would refuse an exact fit, where no slopes cancel


def custom_problem(
    loss: Loss, rows: Rows, ridge: Array, factor: Factor, bulk: Bulk, *, scale: bool
) -> "CustomProblem":
    y, frame = in_columns(rows.y), factor.frame.identity()
    if scale:
        y_mean, y_scale = _moments_of_the_bulk(y, rows.weights, factor, bulk)
        # One scale for all targets, since the loss may tie them together.
        frame = factor.frame._replace(y_mean=y_mean, y_scale=frame.y_scale * y_scale.max())
    return CustomProblem(
        loss=partial(call_loss, loss),
        rows=rows,
        ridge=ridge,
        row_frame=frame,
        frame=frame,
        loss_unit=frame.y_scale[0] ** 2,
        y=y,
        factor=factor,
        bulk=bulk,
        scaled=scale,
    )


def _moments_of_the_bulk(
    y: Array, weights: Array | None, factor: Factor, bulk: Bulk
) -> tuple[Array, Array]:
    """The mean and standard deviation of `y`, without the outliers that a robust loss ignores."""
    centre, spread = bulk
    inlier = abs(y - centre) <= OUTLIER * spread
    w = jnp.where(inlier, 1 if weights is None else weights[:, None], 0).astype(y.dtype)
    origin = factor.frame.intercept_gain * centre
    unit = spread + abs(centre - origin)
    mean, variance = moments(jnp.where(inlier, y - origin, 0) * reciprocal(unit), w, factor.frame)
    deviation = unit * jnp.sqrt(jnp.where(variance > 0, variance, 1))
    constant = is_constant(deviation, centre)
    return origin + unit * mean, jnp.where(constant, factor.frame.y_scale, deviation)


@dataclass(frozen=True)
class CustomProblem(Problem):
    def y_scale(self) -> Array:
        return _moments_of_the_bulk(self.y, self.rows.weights, self.factor, self.bulk)[1]

    def relative_curvature(self, theta: Array, batch: Rows) -> Array:
        """Measured in the intercept, where that of `rss` is twice the total weight."""
        intercept, coef = self.params(theta, self.row_frame)
        slope = jax.grad(lambda intercept: self.loss(Params(intercept, coef), *batch))
        return jax.jvp(slope, (intercept,), (jnp.ones_like(intercept),))[1] / (
            2 * self.factor.total
        )

    def residual_size(self, theta: Array) -> Array:
        """A typical one, which outliers do not change."""
        sizes = abs(in_columns(self.residuals(theta)))
        return typical(sizes, has_weight(self.rows.weights))

    def is_within(self, norm: Norm, theta: Array, gradient: Array, tolerance: Array) -> Array:
        """Newton's step `u`, by the loss's own Hessian, is short, and the slope bears it out.

        The Hessian holds only at `theta`. But a convex loss has its minimum along `u` within the
        tolerance if it is rising again at the edge: `u @ gradient(theta - u / norm(u)) <= 0`.
        """
        gradient_of = jax.grad(self.objective)
        hessian_times = jax.linearize(gradient_of, theta)[1]
        step, solved = truncated_cg(hessian_times, gradient, precondition=self.hessian.solve)
        to_edge = step * reciprocal(norm(step))
        rising = (to_edge * gradient_of(theta - to_edge)).sum() <= 0
        imbalance = self._imbalance(theta, gradient)
        # The solve keeps half the digits, so one steep row could hide all the others in the rest.
        hidden = imbalance * np.finfo(theta.dtype).eps ** 0.5
        short = (norm(step) <= 1) & (hidden <= HIDDEN * tolerance)
        return rising & jnp.where(solved, short, imbalance <= tolerance)

    def _imbalance(self, theta: Array, gradient: Array) -> Array:
        """What is left of the rows' slopes once they cancel, as a fraction of a typical one, `s`.

        It is `sqrt(2 * gradient @ inverse(H) @ gradient / total) / s`, with H the Hessian of `rss`.
        For `rss` itself, that is about the root of the excess over the RSS.
        """
        X, y, weights = self.rows
        slopes = jax.grad(self.loss, 2)(self.params(theta, self.row_frame), X, y, weights)
        slopes = abs(in_columns(slopes)) * (self.frame.y_scale / self.loss_unit)
        slopes *= 1 if weights is None else reciprocal(weights)[:, None]
        relative = gradient * reciprocal(typical(slopes, (slopes > 0) & jnp.isfinite(slopes)))
        left = abs((relative * self.hessian.solve(relative)).sum(0)).max()
        return jnp.sqrt(2 * left / self.factor.total)

    def solve_linear(self, hessian: Linear, vector: Array, precondition: Linear) -> Array:
        # The loss has a Hessian of its own, but that of the RSS takes out its ill-conditioning.
        zero = jnp.zeros_like(vector)
        matrix = jax.jacfwd(lambda v: precondition(hessian(v)))(zero).reshape(zero.size, zero.size)
        no_intercept = zero.at[0].set(1 - self.frame.intercept_gain).ravel()
        solution = jnp.linalg.solve(matrix + jnp.diag(no_intercept), precondition(vector).ravel())
        return solution.reshape(vector.shape)

    def following_the_data(self) -> Self:
        frame = self._follow_columns(self.frame)  # the moments of `y` have theirs already
        return replace(self, frame=frame, row_frame=frame)
