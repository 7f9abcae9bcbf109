"""The objective as a function of one array, `theta`, in the coordinates that a solver descends."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.linalg.factor import Factor
from jaxreg.linalg.frame import Frame, length, reciprocal
from jaxreg.linalg.rows import Rows, subtract
from jaxreg.loss import Array, Loss, Params, rss
from jaxreg.tracing import compiled, derivative_only


class Problem(NamedTuple):
    rows: Rows  # as the loss sees them
    loss: Loss
    ridge: Array
    scaled: bool
    factor: Factor
    frame: Frame  # from theta to the user's parameters
    view: Frame  # from theta to the parameters that go with `rows`
    unit: Array  # of the loss, so that a scaled objective does not depend on the units of y

    def objective(self, theta: Array, batch: Rows | None = None) -> Array:
        """The loss plus the ridge penalty. A batch carries its share of the penalty."""
        rows = self.rows if batch is None else batch
        params = self.view.to_params(theta)
        penalty = len(rows.X) / len(self.rows.X) * (self.ridge * params.coef * params.coef).sum()
        return (self.loss(self.like_y(params), *rows) + penalty) / self.unit

    def rss(self, theta: Array) -> Array:
        """The RSS in the data's units."""
        X, y, weights = self.rows.with_y_in_columns()
        scale = self.frame.y_scale / self.view.y_scale
        return rss(Params(*(a * scale for a in self.view.to_params(theta))), X, y * scale, weights)

    def like_y(self, params: Params) -> Params:
        """Drop the axis of targets if the user's `y` has none."""
        return Params(*(a[..., 0] for a in params)) if self.rows.y.ndim == 1 else params

    @property
    def quadratic(self) -> bool:
        return self.loss is rss

    def radius(self) -> Array:
        """A rough length for `theta`: one that moves the fitted values by the spread of `y`."""
        if self.scaled:
            return jnp.ones_like(self.unit)
        frame = self.factor.frame
        row = jnp.hstack([frame.intercept_gain, frame.x_mean, reciprocal(frame.x_gain)])
        return length(frame.y_scale) * reciprocal(length(row))

    def curvature(self) -> Array:
        """The largest eigenvalue of the Hessian that the objective has when its loss is `rss`."""
        factor, frame = self.factor, self.factor.frame
        root = jnp.pad(factor.root, ((1, 0), (1, 0))).at[0, 0].set(frame.intercept_gain)
        if not self.scaled:
            root = root.at[:, 1:].multiply(reciprocal(frame.x_gain)).at[0, 1:].set(frame.x_mean)
        root = jnp.where(jnp.isfinite(root), root, 0)  # an SVD of inf can hang
        steepest = jnp.linalg.svd(root, full_matrices=False)[2][0]
        # The factor gives the direction, and autodiff the curvature along it.
        v = jnp.zeros_like(factor.theta).at[:, 0].set(steepest)
        gradient = jax.grad(self._replace(loss=rss).objective)
        return (v * jax.jvp(gradient, (jnp.zeros_like(v),), (v,))[1]).sum()


def pose(
    rows: Rows,
    ridge: Array,
    factor: Factor,
    loss: Loss = rss,
    scale: bool = True,
    transformed: bool = False,
) -> Problem:
    """Set up the problem. Only `rss` is known not to mind centred data; other losses get it raw."""
    d, centre = rows.X.shape[1], scale and loss is rss
    origin = np.asarray(factor.origin) if isinstance(rows.X, np.ndarray) else factor.origin
    X = subtract(rows.X, origin[:d] if centre else np.zeros(d, rows.X.dtype))
    y, frame, view, unit = _frames(rows.y, factor, scale, centre)
    problem = Problem(Rows(X, y, rows.weights), loss, ridge, scale, factor, frame, view, unit)
    return _follow_the_data(problem) if transformed and scale else problem


@compiled
def _frames(
    y: Array, factor: Factor, scale: bool, centre: bool
) -> tuple[Array, Frame, Frame, Array]:
    frame, d = factor.frame, len(factor.frame.x_mean)
    plain, one = frame.identity(), jnp.ones_like(factor.total)
    if centre:
        columns = (y.reshape(len(y), -1) - factor.origin[d:] - factor.offset[d:]) / frame.y_scale
        view = plain._replace(x_mean=factor.offset[:d], x_gain=frame.x_gain)
        return columns.reshape(y.shape), frame, view, one
    if scale:  # one scale for all targets, since a user's loss may tie them together
        frame = frame._replace(y_scale=plain.y_scale * frame.y_scale.max())
        return y, frame, frame, frame.y_scale[0] ** 2
    return y, plain, plain, one


def _follow_the_data(problem: Problem) -> Problem:
    """Give the frames the derivatives of the means and spreads that they were computed from."""
    (X, y, weights), view = problem.rows.with_y_in_columns(), problem.view
    w = jnp.ones_like(y[:, 0]) if weights is None else weights
    share = w / w.sum()

    def moments(z: Array) -> tuple[Array, Array]:
        mean = view.intercept_gain * (share @ z)
        return derivative_only(mean), (share[:, None] * (z - mean) * (z - mean)).sum(0)

    x_shift, x_variance = moments((X - view.x_mean) * view.x_gain)
    y_shift, y_variance = moments((y - view.y_mean) / view.y_scale)
    if problem.factor.wide:
        x_variance = jnp.where(problem.ridge > 0, x_variance.mean(), x_variance)
    if not problem.quadratic:
        y_variance = y_variance.max()
    x_variance += problem.ridge / w.sum() * view.x_gain * view.x_gain
    x_growth, y_growth = (jnp.sqrt(1 + derivative_only(v)) for v in (x_variance, y_variance))

    def follow(frame: Frame) -> Frame:
        return frame._replace(
            x_mean=frame.x_mean + x_shift * reciprocal(frame.x_gain),
            x_gain=frame.x_gain / x_growth,
            y_mean=frame.y_mean + y_shift * frame.y_scale,
            y_scale=frame.y_scale * y_growth,
        )

    frame = follow(problem.frame)
    if not problem.quadratic:
        return problem._replace(frame=frame, view=frame, unit=frame.y_scale[0] ** 2)
    y = ((y - y_shift) / y_growth).reshape(problem.rows.y.shape)
    view = follow(view)._replace(y_mean=view.y_mean, y_scale=view.y_scale)
    return problem._replace(rows=Rows(X, y, weights), frame=frame, view=view)
