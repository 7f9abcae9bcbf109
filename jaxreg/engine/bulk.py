"""The centre and the spread of the bulk of a column, which no few rows can move.

A median would serve, but it needs a sort, which is slow and gathers sharded rows in one place.
"""

import jax
import jax.numpy as jnp
from jax import Array

MAJORITY = 2 / 3  # above the 63% of an exponential distribution that lie under its mean


def typical(values: Array, counted: Array) -> Array:
    """For each column, a value with at most two thirds of the `counted` rows on either side.

    That is the mean, unless outliers drag it away. Then it is the mean of the fuller side, and so
    on. It is 0 where no row counts. It has no derivatives.
    """
    values = jax.lax.stop_gradient(values)
    counted = jnp.broadcast_to(counted, values.shape)
    majority = MAJORITY * counted.sum(0)

    def narrow(search: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        kept = search[0]
        mean = jnp.where(kept, values, 0).sum(0) / kept.sum(0).clip(min=1).astype(values.dtype)
        # Rounding or overflow must not carry the mean past the values, or no row would drop out.
        low = values.min(0, where=kept, initial=jnp.inf)
        high = values.max(0, where=kept, initial=-jnp.inf)
        centre = jnp.where(low <= high, mean.clip(low, high), 0)
        too_high = (counted & (values < centre)).sum(0) > majority
        too_low = (counted & (values > centre)).sum(0) > majority
        dropped = kept & ((too_high & (values >= centre)) | (too_low & (values <= centre)))
        return kept & ~dropped, centre, dropped.any()

    start = (counted, jnp.zeros_like(values[0]), jnp.ones((), bool))
    return jax.lax.while_loop(lambda search: search[2], narrow, start)[1]


def centre_and_spread(y: Array, weights: Array | None) -> tuple[Array, Array]:
    """A typical value of each column, and a typical distance from it of the rows that differ."""
    counted = has_weight(weights)
    centre = typical(y, counted)
    return centre, typical(abs(y - centre), counted & (y != centre))


def has_weight(weights: Array | None) -> Array:
    return jnp.ones((1, 1), bool) if weights is None else weights[:, None] > 0
