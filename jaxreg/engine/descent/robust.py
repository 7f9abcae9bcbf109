"""The centre and the spread of the bulk of a column, which no few rows can move."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.engine.numerics.rows import Rows

MAJORITY = 2 / 3  # above the 63% of an exponential distribution that lie under its mean
SAMPLE = 10_000  # rows that NumPy sorts


class Bulk(NamedTuple):
    centre: Any  # a typical value of each target
    spread: Any  # a typical distance from it, among the rows that differ from it


def bulk_of(rows: Rows) -> Bulk:
    _, y, weights = rows.with_y_in_columns()
    if isinstance(y, np.ndarray) and isinstance(weights, np.ndarray | None):
        return _by_medians(y if weights is None else y[weights > 0])
    y, counted = jnp.asarray(y), has_weight(weights)
    centre = typical(y, counted)
    return Bulk(centre, typical(abs(y - centre), counted & (y != centre)))


def has_weight(weights: Any) -> Array:
    return jnp.ones((1, 1), bool) if weights is None else weights[:, None] > 0


def typical(values: Array, counted: Array) -> Array:
    """For each column, a value with at most two thirds of the `counted` rows on either side.

    That is the mean, unless outliers drag it away. Then it is the mean of the fuller side, and so
    on. A median would need a sort, which XLA does slowly, and which gathers sharded rows.
    """
    values, counted = jax.lax.stop_gradient(values), jnp.broadcast_to(counted, values.shape)
    majority = MAJORITY * counted.sum(0)

    def narrow(search: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        kept = search[0]
        mean = values.sum(0, where=kept) / kept.sum(0, dtype=values.dtype)
        # Rounding or overflow must not carry the mean past the values, or no row would drop out.
        low = values.min(0, where=kept, initial=jnp.inf)
        high = values.max(0, where=kept, initial=-jnp.inf)
        centre = jnp.where(low <= high, jnp.fmin(jnp.fmax(mean, low), high), 0)
        too_high = (counted & (values < centre)).sum(0) > majority
        too_low = (counted & (values > centre)).sum(0) > majority
        dropped = kept & ((too_high & (values >= centre)) | (too_low & (values <= centre)))
        return kept & ~dropped, centre, dropped.any()

    start = (counted, jnp.zeros_like(values[0]), jnp.ones((), bool))
    return jax.lax.while_loop(lambda search: search[2], narrow, start)[1]


def _by_medians(y: np.ndarray) -> Bulk:
    """NumPy sorts quickly, and has nothing to compile."""
    y = np.sort(y[:: len(y) // SAMPLE + 1], axis=0)
    centre = y[(len(y) - 1) // 2]
    with np.errstate(all="ignore"):  # the solver reports what is not finite
        distances = np.sort(abs(y - centre), axis=0)
    middle = ((distances == 0).sum(0) + len(y) - 1) // 2  # of those that are not 0
    return Bulk(centre, distances[middle, range(len(middle))])
