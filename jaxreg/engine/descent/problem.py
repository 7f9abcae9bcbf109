"""What a descent minimises, as a function of one array, `theta`: the intercept, then `coef`.

With `scale`, `theta` holds the parameters of standardised data. Its shape is (1 + d,), or
(1 + d, k) if `y` has k columns. There are two kinds of problem: one for `rss`, and one for any
other loss. A problem lives only while its program is being traced.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.arrays import Scalar
from jaxreg.engine.closed_form.factor import Factor
from jaxreg.engine.closed_form.standardise import Survey
from jaxreg.engine.descent.curvature import Hessian, Search
from jaxreg.engine.descent.factored_hessian import FactoredHessian
from jaxreg.engine.descent.product_hessian import ProductHessian
from jaxreg.engine.descent.robust import Bulk
from jaxreg.engine.numerics.backend import Linear
from jaxreg.engine.numerics.frame import Frame, length, reciprocal
from jaxreg.engine.numerics.rows import Rows
from jaxreg.engine.numerics.tracing import derivative_only
from jaxreg.loss import Loss, Params, predict, rss

Norm = Callable[[Array], Array]  # of a change in `theta`: 1 at the edge of the tolerance


class Batch(NamedTuple):
    rows: Rows
    share: Scalar  # of all the rows, not counting any padding


@dataclass(frozen=True)
class Problem(ABC):
    loss: Loss
    rows: Rows  # as the loss sees them
    ridge: Array
    row_frame: Frame  # from theta to the parameters that go with `rows`
    frame: Frame  # from theta to the user's parameters
    loss_unit: Array  # so that a scaled objective does not depend on the units of y
    y: Array  # in the user's units, with a column for each target
    summary: Factor | Survey  # of the columns: only their moments, if they are many
    bulk: Bulk
    scaled: bool
    steepest: Array | None = None  # the Hessian's steepest direction, if it is known already

    def objective(
        self, theta: Array, batch: Batch | None = None, loss: Loss | None = None
    ) -> Array:
        """The loss plus the ridge penalty. A batch carries its share of the penalty."""
        rows, share = batch or Batch(self.rows, share=1.0)
        params = self.params(theta, self.row_frame)
        penalty = share * (self.ridge * params.coef * params.coef).sum()
        value = self.sum_over(rows, lambda block: (loss or self.loss)(params, *block))
        return (value + penalty) / self.loss_unit

    def sum_over(self, rows: Rows, term: Callable[[Rows], Array]) -> Array:
        """`term(rows)`, for a term that is a sum over the rows."""
        return term(rows)

    def params(self, theta: Array, frame: Frame | None = None) -> Params:
        """The parameters in the user's units, or in those of `frame`."""
        params = (frame or self.frame).to_params(in_columns(theta))
        return Params(*(a[..., 0] for a in params)) if self.rows.y.ndim == 1 else params

    def theta(self, params: Params | None) -> Array:
        """The inverse of `params`. None stands for zero."""
        shape = (1 + self.rows.X.shape[1], *self.rows.y.shape[1:])
        if params is None:
            return jnp.zeros(shape, self.y.dtype)
        return self.frame.to_theta(params._replace(coef=in_columns(params.coef))).reshape(shape)

    def residuals(self, theta: Array, rows: Rows) -> Array:
        """In the user's units, and the shape of the user's `y`."""
        fitted = predict(self.params(theta, self.row_frame), rows.X)
        return (rows.y - fitted) * self.row_unit

    def rss(self, theta: Array) -> Array:
        """In the user's units, and without the penalty."""
        return self.squared_residuals(theta, unit=1).sum()

    def squared_residuals(self, theta: Array, unit: Scalar) -> Array:
        """Their weighted sum for each target."""
        return self.sum_over(
            self.rows, lambda rows: sum_of_squares(self.residuals(theta, rows) / unit, rows.weights)
        )

    @property
    def survey(self) -> Survey:
        return survey_in(self.summary)

    @property
    def row_unit(self) -> Array:
        """The unit of each target in `rows`."""
        return self.frame.y_scale / self.row_frame.y_scale

    @property
    def hessian(self) -> Hessian:
        """Of the objective, if its loss were `rss`."""
        shared = (self.rss_hessian_times, self.survey, self.scaled)
        if isinstance(self.summary, Factor):
            return FactoredHessian(*shared, factor=self.summary, steepest=self.steepest)
        return ProductHessian(*shared, n_rows=len(self.y))

    def rss_hessian_times(self, vector: Array) -> Array:
        gradient = jax.grad(lambda theta: self.objective(theta, loss=rss))
        return jax.jvp(gradient, (jnp.zeros_like(vector),), (vector,))[1]

    def gradient_rounding(self, residual_size: Array) -> Array:
        """One rounding of each entry of the gradient of `rss`, given each target's residuals."""
        survey, d = self.survey, self.rows.X.shape[1]
        columns = survey.column_sizes()
        if not self.scaled:
            spread = columns[1:] * reciprocal(survey.frame.x_gain)
            columns = jnp.hstack([columns[0], jnp.hypot(spread, survey.frame.x_mean)])
        size = 2 * survey.total * columns[:, None] * (residual_size / self.frame.y_scale)
        return np.finfo(size.dtype).eps * size.reshape(1 + d, *self.rows.y.shape[1:])

    def summing_error(self) -> float:
        """Of `sum_over`, as a fraction of that of a plain sum."""
        return 1

    def radius(self) -> Array:
        if self.scaled:
            return jnp.ones_like(self.loss_unit)
        frame = self.summary.frame
        row = jnp.hstack([frame.intercept_gain, frame.x_mean, reciprocal(frame.x_gain)])
        return length(self.y_scale()) * reciprocal(length(row))

    def y_spread(self, theta: Array) -> Array:
        """Of the bulk of each target. A constant target has its scale instead."""
        spread, deviation = self.bulk.spread, self.summary.frame.y_scale
        return jnp.where(spread > 0, jnp.minimum(spread, deviation), deviation)

    def objective_about(self, anchor: Array) -> Callable[[Array], Array]:
        """The objective, for use at many points near `anchor`."""
        return self.objective

    @abstractmethod
    def y_scale(self) -> Array:
        """What `scale` divides each target by."""

    @abstractmethod
    def relative_curvature(self, theta: Array, batch: Batch) -> Array:
        """The loss's curvature on `batch` over that of `rss` on all rows; it may be per target."""

    @abstractmethod
    def residual_size(self, theta: Array) -> Array:
        """For each target, in the user's units."""

    @abstractmethod
    def is_within(
        self, norm: Norm, theta: Array, gradient: Array, tolerance: Array, search: Search
    ) -> Array:
        """Whether the way to the optimum has a `norm` of at most 1.

        Where the loss has no curvature to go by, its rows' slopes must cancel to `tolerance`.
        """

    @abstractmethod
    def has_small_excess(self, theta: Array, gradient: Array, rtol: Scalar, passes: Array) -> Array:
        """Whether the objective is within about a fraction `rtol` of its minimum."""

    @abstractmethod
    def solve_linear(self, times: Linear, vector: Array, hessian: Hessian) -> Array:
        """Solve `times(x) = vector` for the objective's Hessian, given that of `rss`."""

    @abstractmethod
    def following_the_data(self) -> Self:
        """The same problem, whose scaling has the derivatives of the moments that it came from."""

    def _follow_columns(self, frame: Frame) -> Frame:
        """Give `frame` the derivatives of the means and spreads of the columns of `X`."""
        own = self.row_frame
        shift, variance = moments((self.rows.X - own.x_mean) * own.x_gain, self.rows.weights, own)
        variance = jnp.where(self.survey.common_scale, variance.mean(), variance)
        total = len(self.y) if self.rows.weights is None else self.rows.weights.sum()
        variance += self.ridge / total * own.x_gain * own.x_gain
        return frame._replace(
            x_mean=frame.x_mean + derivative_only(shift) * reciprocal(frame.x_gain),
            x_gain=frame.x_gain / jnp.sqrt(1 + derivative_only(variance)),
        )


def survey_in(summary: Factor | Survey) -> Survey:
    return summary.survey if isinstance(summary, Factor) else summary


def in_columns(array: Array) -> Array:
    return array.reshape(len(array), -1)


def sum_of_squares(values: Array, weights: Array | None) -> Array:
    """Down the rows, with their weights."""
    if weights is None:
        return (values * values).sum(0)
    return (weights * values.T * values.T).sum(-1)


def moments(values: Array, weights: Array | None, frame: Frame) -> tuple[Array, Array]:
    """Each column's weighted mean, which is 0 without an intercept, and its variance about it."""
    w = jnp.ones_like(values[:, :1]) if weights is None else in_columns(weights)
    share = w / w.sum(0)
    mean = frame.intercept_gain * (share * values).sum(0)
    return mean, (share * (values - mean) * (values - mean)).sum(0)


def taylor_series(quadratic: Callable[[Array], Array], anchor: Array) -> Callable[[Array], Array]:
    """The same function, as `f + g @ d + d @ H @ d / 2`, which needs no pass over the rows."""
    gradient, hessian_times = jax.linearize(jax.grad(quadratic), anchor)
    basis = jnp.eye(anchor.size, dtype=anchor.dtype).reshape(-1, *anchor.shape)
    hessian = jax.lax.map(hessian_times, basis).reshape(anchor.size, anchor.size)
    value = quadratic(anchor)

    def series(theta: Array) -> Array:
        away = (theta - anchor).ravel()
        return value + away @ (gradient.ravel() + hessian @ away / 2)

    return series
