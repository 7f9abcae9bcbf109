"""The centre and the scale of the targets, measured so that no few rows can move them."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.engine.closed_form.rank import is_constant
from jaxreg.engine.closed_form.standardise import Standardisation
from jaxreg.engine.inputs.user_loss import call_loss
from jaxreg.engine.numerics.backend import (
    finite_part,
    namespace,
    reciprocal,
    reductions,
    repeat_while,
    sums,
)
from jaxreg.engine.numerics.blocks import Rows
from jaxreg.engine.numerics.shapes import Flag, Matrix, Number, PerTarget, Targets
from jaxreg.engine.numerics.tracing import without_derivatives
from jaxreg.loss import Loss, Params

MAJORITY = 2 / 3  # above the 63% of an exponential distribution that lie under its mean
OUTLIER = 100  # typical spreads from the centre; nearer rows change the scale too little to matter


class RobustScale(NamedTuple):
    centre: PerTarget  # a typical value
    spread: PerTarget  # a typical distance from it, among the rows that differ from it
    mean: PerTarget = None  # without the outliers, for a loss other than `rss`
    std: PerTarget = None  # likewise


def robust_scale(rows: Rows) -> RobustScale:
    y, counted = rows.with_y_in_columns().y, has_weight(rows)
    centre = typical(y, counted)
    return RobustScale(centre, spread=typical(abs(y - centre), counted & (y != centre)))


def has_weight(rows: Rows) -> Matrix:
    return rows.all_weights()[:, None] > 0


def typical(values: Targets, counted: Matrix) -> PerTarget:
    """For each column, a value with at most two thirds of the `counted` rows on either side.

    That is the mean, unless outliers drag it away. Then it is the mean of the fuller side, and so
    on. A median would need a sort, which XLA does slowly, and which gathers sharded rows.
    """
    xp, values = namespace(values), without_derivatives(values)
    counted = xp.broadcast_to(counted, values.shape)

    def narrow(values: Targets, search: tuple[Matrix, PerTarget]) -> tuple[Flag, Any]:
        kept, _ = search
        total, count, low, high = reductions(
            ("add", xp.where(kept, values, 0), 0),
            ("add", kept.astype(np.int32), 0),
            ("minimum", xp.where(kept, values, np.inf), np.inf),
            ("maximum", xp.where(kept, values, -np.inf), -np.inf),
        )
        # Rounding or overflow must not carry the mean past the values, or no row would drop out.
        mean = total / count.astype(values.dtype)
        centre = xp.where(low <= high, xp.fmin(xp.fmax(mean, low), high), 0)
        sides = (counted & (values < centre), counted & (values > centre), counted)
        below, above, rows = sums(*(side.astype(np.int32) for side in sides))
        too_high, too_low = below > MAJORITY * rows, above > MAJORITY * rows
        dropped = kept & ((too_high & (values >= centre)) | (too_low & (values <= centre)))
        return dropped.any(), (kept & ~dropped, centre)

    return repeat_while(narrow, values, xp.ones((), bool), (counted, xp.zeros_like(values[0])))[1]


def with_inlier_moments(
    robust: RobustScale, loss: Loss, rows: Rows, units: Standardisation
) -> RobustScale:
    """Add the `mean` and `std` of `y` without the outliers, which a robust loss ignores."""
    y, counted, (centre, spread, _, _) = rows.with_y_in_columns().y, has_weight(rows), robust
    mostly_equal = (counted & (y == centre)).sum(0) > MAJORITY * counted.sum(0)
    inlier = abs(y - centre) <= jnp.where(mostly_equal, 0, OUTLIER * spread)
    origin = units.has_intercept * centre
    unit = spread + abs(centre - origin)  # in which no square overflows
    mean, variance = mean_and_variance(
        values=jnp.where(inlier, y - origin, 0) * reciprocal(unit),
        weights=jnp.where(inlier, rows.all_weights()[:, None], 0),
        has_intercept=units.has_intercept,
    )
    std = unit * jnp.sqrt(jnp.where(variance > 0, variance, 1))

    # Inliers that are all equal take the residual at which `rss` has the other rows' mean score.
    targets = rows.y.shape[1:]
    flat_line = Params(centre.reshape(targets), jnp.zeros((rows.X.shape[1], *targets), y.dtype))
    scores = jax.lax.stop_gradient(row_scores(loss, flat_line, rows))
    count = (scores > 0).sum(0, dtype=y.dtype)
    by_scores = jnp.where(count > 0, scores.sum(0) * reciprocal(2 * count), np.inf)
    constant = (variance == 0) | is_constant(std, centre)
    std = jnp.where(constant, by_scores.clip(max=units.y_scale), std)
    return robust._replace(mean=origin + unit * mean, std=std)


def row_scores(loss: Loss, params: Params, rows: Rows) -> Targets:
    """Each row's score, |psi|: the loss's derivative in its `y`, per unit of weight, or 0."""
    scores = jax.grad(call_loss, argnums=3)(loss, params, *rows).reshape(len(rows.y), -1)
    return finite_part(abs(scores) * reciprocal(rows.all_weights())[:, None])


def mean_and_variance(values: Matrix, weights: Matrix, has_intercept: Number) -> tuple[Any, Any]:
    """Of each column, in a form that JAX can differentiate. Without an intercept the mean is 0."""
    share = weights * reciprocal(weights.sum(0))
    mean = has_intercept * (share * values).sum(0)
    return mean, (share * (values - mean) * (values - mean)).sum(0)
