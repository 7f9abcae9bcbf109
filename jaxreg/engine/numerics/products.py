"""Products with a centred matrix, in doubled precision.

Ozaki's scheme cuts matrices into slices of so few bits that their products, and the sums of those,
round nothing. So the work is ordinary matrix products, for all targets at once.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.engine.numerics import doubled
from jaxreg.engine.numerics.backend import namespace
from jaxreg.engine.numerics.doubled import Pair
from jaxreg.engine.numerics.rows import Rows, with_ones


def design_matrix(rows: Rows, origin: Any) -> "Sliced | Termwise":
    """`[1, X - origin]`, exactly, for an `origin` from `round_origin`."""
    xp, X = namespace(rows.X), rows.X
    if rows.weights is not None:  # a row without weight must not set the units
        X = xp.where(rows.weights[:, None] > 0, X, origin)
    X, origin = with_ones(X), xp.concat([xp.zeros(1, X.dtype), origin])
    if xp is np or rows.many:
        return _sliced(X, origin)
    return Termwise(*doubled.two_sum(X, -origin))


class Termwise(NamedTuple):
    """For few columns and targets, XLA compiles and runs one fused loop sooner than slices."""

    high: Any
    low: Any

    def times(self, matrix: Pair) -> Pair:
        return _for_each_column(self, matrix, axis=1)

    def transposed_times(self, matrix: Pair) -> Pair:
        return _for_each_column(self, matrix, axis=0)


def _for_each_column(left: Termwise, right: Pair, axis: int) -> Pair:
    def product(column: Pair) -> Pair:
        high, low = column
        small = jnp.tensordot(left.high, low, (axis, 0)) + jnp.tensordot(left.low, high, (axis, 0))
        large = doubled.dot(left.high, jnp.expand_dims(high, 1 - axis), axis)
        return doubled.add(large, (small, 0))

    high, low = jax.lax.map(product, (right[0].T, jnp.broadcast_to(right[1], right[0].shape).T))
    return high.T, low.T


class Sliced(NamedTuple):
    """The matrix `(whole + (middle + rest) / 2**bits) * unit`, with a unit for each column."""

    whole: Any  # whole numbers, up to 2**bits
    middle: Any  # likewise
    rest: Any
    unit: Any
    bits: int

    def times(self, matrix: Pair) -> Pair:
        unit = self.unit[:, None]
        return _product(self[:3], (matrix[0] * unit, matrix[1] * unit), self.bits)

    def transposed_times(self, matrix: Pair) -> Pair:
        high, low = _product([a.T for a in self[:3]], matrix, self.bits)
        return high * self.unit[:, None], low * self.unit[:, None]


def _sliced(matrix: Any, origin: Any) -> Sliced:
    xp = namespace(matrix)
    # A sum of 2 * length products of two such numbers must fit in the significand.
    bits = (np.finfo(matrix.dtype).nmant - math.ceil(math.log2(max(matrix.shape)))) // 2
    largest = xp.maximum(matrix.max(0) - origin, origin - matrix.min(0))
    unit = doubled.power_of_two(largest) * 2.0 ** (1 - bits)
    whole, middle, rest = _slices(matrix * (1 / unit), bits)
    whole -= origin / unit
    return Sliced(whole, middle, rest, unit, bits)


def round_origin(mean: Any, spread: Any) -> Any:
    """A point near `mean` with no digits far below `spread`, so subtracting it rounds nothing."""
    unit = doubled.power_of_two(spread) / 4
    return namespace(mean).where(spread > 0, (mean / unit).round() * unit, mean)


def _slices(matrix: Any, bits: int) -> tuple[Any, Any, Any]:
    rint = namespace(matrix).rint
    whole = rint(matrix)
    matrix -= whole  # in place for NumPy, where each new array costs as much as its arithmetic
    matrix *= 2.0**bits
    middle = rint(matrix)
    matrix -= middle
    return whole, middle, matrix


def _product(left: Any, right: Pair, bits: int) -> Pair:
    (a1, a2, a3), fine = left, 2.0**-bits
    unit = doubled.power_of_two(abs(right[0]).max(0)) * (2 * fine)
    b1, b2, b3 = _slices(right[0] / unit, bits)
    b3 += right[1] / (unit * fine)
    b23 = b2 + b3
    first, second = _times_each(a1, b1, b2, b3), _times_each(a2, b1, b23)
    rounded = first[2] + second[1] * fine + _times_each(a3, b1 + b23 * fine)[0]
    high, low = doubled.two_sum(first[0], (first[1] + second[0]) * fine)
    high, low = doubled.two_sum(high, low + rounded * fine)
    return high * unit, low * unit


def _times_each(left: Any, *rights: Any) -> list[Any]:
    """In one product, which reads `left` once."""
    xp = namespace(left)
    return [a.T for a in xp.split(xp.concat([a.T for a in rights]) @ left.T, len(rights))]
