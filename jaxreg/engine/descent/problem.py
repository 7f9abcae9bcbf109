"""What a descent minimises, as a function of one array, `theta`: the intercept, and then `coef`.

Its shape is (1 + d,), or (1 + d, k) if `y` has k columns. With `scale` it holds the parameters of
standardised data. `rss` then sees standardised rows, so that large offsets cost no digits. Another
loss sees the rows as they were given, since only `rss` is known not to mind.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxreg.engine.closed_form.factor import Factor
from jaxreg.engine.closed_form.standardise import Moments, Standardisation
from jaxreg.engine.descent.curvature import Curvature, column_sizes
from jaxreg.engine.descent.robust import RobustScale, has_weight, typical
from jaxreg.engine.inputs.data import Data
from jaxreg.engine.inputs.user_loss import call_loss
from jaxreg.engine.numerics.backend import epsilon, finite_part, length, namespace, reciprocal
from jaxreg.engine.numerics.blocks import LARGE_BLOCK, Rows, cached_block_size, fold
from jaxreg.engine.numerics.shapes import Flag, Matrix, Number, PerTarget, Theta, Vector
from jaxreg.engine.numerics.tracing import is_first_order_at, without_derivatives
from jaxreg.loss import Loss, Params, predict, rss

BLOCK_MARGIN = 2  # on the rounding of a sum in blocks, for that of its terms


class Problem(NamedTuple):
    """It is a pytree, so it passes from one compiled program to the next."""

    data: Data
    loss: Loss
    scaled: bool
    moments: Moments  # by which `scale` standardises
    factor: Factor | None  # if the columns are few; its moments keep each column's own scale
    robust: Any = None  # the `RobustScale` of `y`, which a stop needs
    on_one_scale: Flag = False  # whether `moments` gives all columns of X the same scale
    x_is_centred: bool = False  # whether the mean has been subtracted from `data.rows.X` already
    centres_in_blocks: bool = True  # if `X` is large; see `sum_over`
    steepest: Vector = None  # for the `curvature`

    def objective(self, theta: Theta, rows: Rows | None = None, share: Number = 1.0) -> Number:
        """The loss on `rows`, by default all, plus their `share` of the ridge penalty."""
        params = self.params(theta, self.row_units)
        rows = self.with_standardised_y(rows or self.data.rows)
        penalty = share * (self.data.ridge * params.coef.T * params.coef.T).sum()
        if self.loss is rss:
            return self.sum_over(rss, params, rows) + penalty
        return (call_loss(self.loss, params, *rows) + penalty) / self.loss_unit

    def rss(self, theta: Theta) -> Number:
        """In the user's units, and without the penalty."""
        return (self._rss_by_target(theta, unit=1) * self.y_unit * self.y_unit).sum()

    def _rss_by_target(self, theta: Theta, unit: Any) -> PerTarget:
        """In multiples of `unit` times `y_unit`."""
        intercept, coef = self.row_units.to_params(in_columns(theta))
        rows = self.with_standardised_y(self.data.rows).with_y_in_columns()
        params, of_each = Params(intercept / unit, coef / unit), jax.vmap(rss, (-1, None, -1, None))
        return self.sum_over(of_each, params, rows._replace(y=rows.y / unit))

    # The coordinates. `units` leads from `theta` to the user's `params`, and `row_units` to the
    # parameters that the loss is given. Apart from the penalty, the objective is:
    #
    #   not scaled             loss(theta, X, y)
    #   scaled, `rss`          rss(theta / x_scale, X - x_mean, (y - y_mean) / y_scale)
    #   scaled, another loss   loss(params, X, y) / y_scale**2, with a robust y_mean and y_scale

    @property
    def standardises_rows(self) -> bool:
        return self.scaled and self.loss is rss

    @property
    def units(self) -> Standardisation:
        """From `theta` to the user's parameters."""
        units, xp = self.moments.units, namespace(self.moments.mean)
        x, y, zeros, ones = units.x_mean, units.y_mean, xp.zeros_like, xp.ones_like
        if not self.scaled:
            return Standardisation(zeros(x), ones(x), zeros(y), ones(y), units.has_intercept)
        if self.loss is not rss:  # one scale for all targets, since the loss may tie them together
            return units._replace(y_mean=self.robust.mean, y_scale=ones(y) * self.robust.std.max())
        return units._replace(
            x_mean=x + self.moments.mean_remainder[: len(x)],
            y_mean=y + self.moments.mean_remainder[len(x) :],
        )

    @property
    def row_units(self) -> Standardisation:
        """From `theta` to the parameters that go with the rows as the loss sees them."""
        if not self.standardises_rows:
            return self.units
        x_left, y_left = jnp.split(self.moments.mean_remainder, [len(self.data.precision)])
        y_mean = y_left / self.y_unit
        return self.units._replace(x_mean=x_left, y_mean=y_mean, y_scale=jnp.ones_like(y_mean))

    @property
    def y_unit(self) -> Any:
        """Of each target as the loss sees it."""
        return self.moments.units.y_scale if self.standardises_rows else 1

    @property
    def loss_unit(self) -> Number:
        """So that a scaled objective does not depend on the units of `y`."""
        return self.row_units.y_scale[0] ** 2

    def with_standardised_y(self, rows: Rows) -> Rows:
        """If the loss sees them so. `sum_over` centres `X`."""
        if not self.standardises_rows:
            return rows
        d, mean, inverse_scale = rows.X.shape[1], self.moments.mean, self.moments.inverse_scale
        return rows._replace(y=(rows.y - mean[d:]) * inverse_scale[d:])

    def sum_over(self, term: Loss, params: Params, rows: Rows) -> Any:
        """`term(params, *rows)`, a sum over the rows' fitted values, with `X` centred for `rss`.

        A large `X` is never copied. `X @ coef - mean @ coef` costs nothing more, but loses the
        digits of large offsets. Those are subtracted a block at a time, which is slower.
        """
        if self.x_is_centred or not self.standardises_rows:
            return term(params, *rows)
        mean = self.moments.units.x_mean

        def of_block(block: Rows) -> Any:
            return term(params, block.X - mean, block.y, block.weights)

        if rows.X.size <= LARGE_BLOCK:
            return of_block(rows)
        if self.centres_in_blocks:
            return fold(of_block, rows, size=cached_block_size(rows))
        return term(params._replace(intercept=params.intercept - mean @ params.coef), *rows)

    @property
    def centres_on_the_way(self) -> bool:
        """Whether each pass centres `X`, which is too large to copy."""
        is_large = self.data.rows.X.size > LARGE_BLOCK
        return self.standardises_rows and is_large and not self.x_is_centred

    def centred(self, *, any_size: bool = False) -> "Problem":
        """With a centred copy of `X` if it is small, so that no step need centre it again."""
        X, is_due = self.data.rows.X, self.standardises_rows and not self.x_is_centred
        if not is_due or (X.size > LARGE_BLOCK and not any_size):
            return self
        data = self.data.with_rows(X=X - self.moments.units.x_mean)
        return self._replace(data=data, x_is_centred=True)

    def params(self, theta: Theta, units: Standardisation | None = None) -> Params:
        """The user's parameters, or those in other `units`."""
        params = (units or self.units).to_params(in_columns(theta))
        return Params(*(a[..., 0] for a in params)) if self.data.rows.y.ndim == 1 else params

    def theta(self, params: Params | None) -> Theta:
        """The inverse of `params`. None stands for zero."""
        X, y, _ = self.data.rows
        shape = (1 + X.shape[1], *y.shape[1:])
        if params is None:
            return jnp.zeros(shape, X.dtype)
        return self.units.to_theta(params._replace(coef=in_columns(params.coef))).reshape(shape)

    # Sizes, for the default steps and the stop

    @property
    def curvature(self) -> Curvature:
        """Of the objective, if its loss were `rss`."""
        moments = self.moments if self.factor is None else self.factor.moments
        units = self.units._replace(x_mean=self.scaled * moments.units.x_mean)
        units, moments = without_derivatives((units, moments))  # only the products have any
        n_rows = len(self.data.rows.X)
        return Curvature(self.hessian_times, units, moments, self.factor, n_rows, self.steepest)

    def hessian_times(self, vector: Theta) -> Theta:
        """For the loss `rss`, whatever the problem's own is."""
        # Wrapped, `rss` counts as another loss, and so keeps this problem's coordinates.
        of_rss = self if self.loss is rss else self._replace(loss=jax.tree_util.Partial(rss))
        gradient = jax.grad(of_rss.objective)
        return jax.jvp(gradient, (jnp.zeros_like(vector),), (vector,))[1]

    def relative_curvature(self, theta: Theta, rows: Rows, share: Number) -> Any:
        """The loss's curvature on `rows` over that of `rss` on all rows; it may be per target."""
        if self.loss is rss:
            return jnp.asarray(share, theta.dtype)
        # Measure it in the intercept, where that of `rss` is twice the total weight.
        intercept, coef = self.params(theta)
        slope = jax.grad(lambda intercept: call_loss(self.loss, Params(intercept, coef), *rows))
        curvature = jax.linearize(slope, intercept)[1](jnp.ones_like(intercept))
        # A loss such as |r|**1.5 has none where a residual is exactly 0.
        return finite_part(curvature) / (2 * self.moments.total)

    def residual_size(self, theta: Theta) -> PerTarget:
        """In the user's units: the root mean square for `rss`, and else a typical one."""
        rows, y_scale = self.data.rows, self.moments.units.y_scale
        if self.loss is not rss:
            return typical(abs(in_columns(rows.y) - self.fitted(theta)), has_weight(rows))
        unit = 1 if self.standardises_rows else y_scale  # in which no square overflows
        return y_scale * jnp.sqrt(self._rss_by_target(theta, unit) / self.moments.total)

    def y_spread(self, theta: Theta) -> PerTarget:
        """A robust scale of each target. A constant target has its own scale instead."""
        robust: RobustScale = self.robust
        y_scale = self.moments.units.y_scale
        spread = robust.spread.clip(max=y_scale)
        if self.loss is not rss:  # if most rows are equal, the spread may be that of outliers
            away = abs(self.fitted(theta) - robust.centre)
            spread = spread.clip(max=away.max(0, where=has_weight(self.data.rows), initial=0))
        return jnp.where(robust.spread > 0, spread, y_scale)

    def fitted(self, theta: Theta) -> Matrix:
        """(n, k), for a loss that sees the rows as they were given."""
        return predict(self.units.to_params(in_columns(theta)), self.data.rows.X)

    def gradient_rounding(self, residual_size: PerTarget) -> Theta:
        """One rounding of each entry of the gradient of `rss`, for residuals of that size."""
        sizes, units = column_sizes(self.moments), self.moments.units
        if not self.scaled:
            spread = sizes[1:] * reciprocal(units.x_inverse_scale)
            sizes = jnp.hstack([sizes[0], jnp.hypot(spread, units.x_mean)])
        size = 2 * self.moments.total * sizes[:, None] * (residual_size / self.units.y_scale)
        return epsilon(size) * size.reshape(len(sizes), *self.data.rows.y.shape[1:])


@jax.tree_util.register_static  # so that a rule can keep it in its state, as SVRG does
@dataclass(frozen=True, eq=False)
class Objective:
    """The `loss` that a rule is given: a function of `theta`, which a rule calls `params`."""

    problem: Problem
    rows: Rows | None = None  # the batch, or all of them
    share: Number = 1.0  # the fraction of all the rows that are in the batch
    known: tuple[Theta, Theta] | None = None  # a point, and the gradient that the stop took there

    def __call__(self, params: Theta) -> Number:
        if self.known is None or not is_first_order_at(self.known[0], params):
            return self.problem.objective(params, self.rows, self.share)
        # The tangent plane has the same value and gradient, so a step need not take that again.
        theta, gradient = self.known
        return self(theta) + jnp.vdot(gradient, params - theta)

    def radius(self) -> Number:
        """A length for `params` that moves the fitted values by about the spread of `y`."""
        problem, units = self.problem, self.problem.moments.units
        if problem.scaled:
            return jnp.ones_like(units.has_intercept)
        row = jnp.hstack([units.has_intercept, units.x_mean, reciprocal(units.x_inverse_scale)])
        y_scale = units.y_scale if problem.loss is rss else problem.robust.std
        return length(y_scale) * reciprocal(length(row))

    def largest_curvature(self) -> Number:
        """The largest eigenvalue of the Hessian that `rss` has on all the rows."""
        return self.problem.curvature.largest_eigenvalue()

    def smallest_curvature(self, params: Theta) -> Any:
        """This batch's part of the smallest curvature: an estimate from below, or 0 for none."""
        problem = self.problem
        part = problem.relative_curvature(params, self.rows or problem.data.rows, self.share)
        if not problem.scaled:
            return jnp.zeros_like(part)
        return part * problem.curvature.smallest_eigenvalue_bound()

    def gradient_rounding(self, params: Theta) -> Theta:
        """For each entry of the gradient of `rss` on all the rows, the size of its rounding."""
        problem, rows = self.problem, self.problem.data.rows
        rounding = problem.gradient_rounding(problem.residual_size(params))
        if problem.centres_on_the_way:
            # A sum of n terms loses less in blocks of b: `sqrt(b / n + 1 / b)` times as much.
            n, b = len(rows.X), cached_block_size(rows)
            in_blocks = min(BLOCK_MARGIN * (b / n + 1 / b) ** 0.5, 1)
            uncentred = jnp.hypot(1, problem.moments.largest_offset)
            rounding *= in_blocks if problem.centres_in_blocks else uncentred
        return jax.lax.stop_gradient(rounding)


def in_columns(array: Any) -> Matrix:
    return array.reshape(len(array), -1)
