"""Arithmetic in twice the working precision. A number is a pair, `high + low`."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

Pair = tuple[Array, Array]


def add(a: tuple[Array, Any], b: tuple[Array, Any]) -> Pair:
    high, error = two_sum(a[0], b[0])
    return two_sum(high, error + a[1] + b[1])


def multiply(a: Array, b: Array) -> Pair:
    return dot(a[None], b[None], axis=0)


def dot(a: Array, b: Array, axis: int) -> Pair:
    """`(a * b).sum(axis)`, with no rounding in the products or in the sum's leading digits."""
    # Halves multiply exactly, so it does no harm when the compiler fuses a product with a sum.
    *products, smallest = [x * y for x in _halves(a) for y in _halves(b)]
    # Adding and removing `big` rounds to a grid on which any sum of these terms is exact.
    big = 8 * power_of_two(jnp.expand_dims(sums([abs(a * b)], axis)[0], axis))
    on_grid = [(product + big) - big for product in products]
    rest = sum(product - part for product, part in zip(products, on_grid)) + smallest
    return two_sum(*sums([sum(on_grid), rest], axis))


def sums(terms: Sequence[Any], axis: int) -> Sequence[Array]:
    """Several sums in one loop, which keeps XLA from storing the terms."""
    zeros = [np.zeros((), term.dtype) for term in terms]
    return jax.lax.reduce(list(terms), zeros, lambda a, b: [x + y for x, y in zip(a, b)], [axis])


def power_of_two(x: Array) -> Array:
    """The power of two at or below `x`: a unit that can be divided by without rounding."""
    return _clear_low_bits(x, np.finfo(x.dtype).nmant)


def two_sum(a: Array, b: Array) -> Pair:
    """The rounded sum, and exactly what rounding lost (Knuth)."""
    total = a + b
    b_rounded = total - a
    return total, (a - (total - b_rounded)) + (b - b_rounded)


def _halves(x: Array) -> Pair:
    high = _clear_low_bits(x, np.finfo(x.dtype).nmant // 2 + 1)
    return high, x - high


def _clear_low_bits(x: Array, count: int) -> Array:
    bits = jax.lax.bitcast_convert_type(x, np.dtype(f"int{8 * x.dtype.itemsize}"))
    return jax.lax.bitcast_convert_type(bits & -(1 << count), x.dtype)
