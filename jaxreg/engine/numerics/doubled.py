"""Arithmetic in twice the working precision. A number is a pair, `high + low`."""

from typing import Any

import numpy as np

from jaxreg.engine.numerics.backend import namespace, sums

Pair = tuple[Any, Any]


def two_sum(a: Any, b: Any) -> Pair:
    """The rounded sum, and exactly what rounding lost (Knuth)."""
    total = a + b
    b_rounded = total - a
    return total, (a - (total - b_rounded)) + (b - b_rounded)


def add(a: Pair, b: Pair) -> Pair:
    high, error = two_sum(a[0], b[0])
    return two_sum(high, error + a[1] + b[1])


def scale(factor: Any, a: Pair) -> Pair:
    """`factor * a`. Halves multiply exactly, even if the compiler fuses a product with a sum."""
    (f_high, f_low), (high, low) = _halves(factor), _halves(a[0])
    return add(two_sum(f_high * high, f_high * low), (f_low * high, f_low * low + factor * a[1]))


def power_of_two(x: Any) -> Any:
    """The power of two at or below `x`, or 1 for 0: a unit that divides without rounding."""
    power = _clear_low_bits(x, np.finfo(x.dtype).nmant)
    return namespace(x).where(power > 0, power, 1)


def dot(a: Any, b: Any, axis: int) -> Pair:
    """`(a * b).sum(axis)`, with no rounding in the products or in the sum's leading digits."""
    *products, smallest = [x * y for x in _halves(a) for y in _halves(b)]
    # Adding and removing `big` rounds to a grid on which any sum of these terms is exact.
    big = 8 * power_of_two(namespace(a).expand_dims(sums(abs(a * b), axis=axis)[0], axis))
    on_grid = [(product + big) - big for product in products]
    rest = sum(product - part for product, part in zip(products, on_grid)) + smallest
    return two_sum(*sums(sum(on_grid), rest, axis=axis))


def vector_times(vector: Any, matrix: Pair) -> Pair:
    return add(dot(vector[:, None], matrix[0], axis=0), ((vector[:, None] * matrix[1]).sum(0), 0))


def _halves(x: Any) -> Pair:
    high = _clear_low_bits(x, np.finfo(x.dtype).nmant // 2 + 1)
    return high, x - high


def _clear_low_bits(x: Any, count: int) -> Any:
    return (x.view(f"int{8 * x.dtype.itemsize}") & -(1 << count)).view(x.dtype)
