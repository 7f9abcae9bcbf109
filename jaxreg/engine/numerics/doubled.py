"""Arithmetic in twice the working precision. A number is a pair, `high + low`.

Matrix products follow Ozaki, Ogita, Oishi and Rump (2012): the matrices are cut into slices of so
few bits that the slices' products, and the sums of those, round nothing. So the work is ordinary
matrix products, for all targets at once.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from jaxreg.engine.numerics.backend import namespace
from jaxreg.engine.numerics.blocks import Rows, with_ones
from jaxreg.engine.numerics.shapes import Matrix, PerColumn, Vector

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


def vector_times(vector: Vector, matrix: Pair) -> Pair:
    """`vector @ matrix`."""
    high, low = scale(vector[:, None], matrix)
    # Adding and removing `big` rounds to a grid on which any sum of these terms is exact.
    big = 8 * power_of_two(abs(high).sum(0))
    on_grid = (high + big) - big
    return two_sum(on_grid.sum(0), (high - on_grid + low).sum(0))


def power_of_two(x: Any) -> Any:
    """The power of two at or below `x`, or 1 for 0: a unit that divides without rounding."""
    power = _clear_low_bits(x, np.finfo(x.dtype).nmant)
    return power + (power == 0)


def _halves(x: Any) -> Pair:
    high = _clear_low_bits(x, np.finfo(x.dtype).nmant // 2 + 1)
    return high, x - high


def _clear_low_bits(x: Any, count: int) -> Any:
    return (x.view(f"int{8 * x.dtype.itemsize}") & -(1 << count)).view(x.dtype)


class Sliced(NamedTuple):
    """The matrix `(whole + (middle + rest) / 2**bits) * unit`, with a unit for each column."""

    whole: Matrix  # whole numbers, up to 2**bits
    middle: Matrix  # likewise
    rest: Matrix
    unit: Vector
    bits: int

    def times(self, matrix: Pair) -> Pair:
        unit = self.unit[:, None]
        return _product(self[:3], (matrix[0] * unit, matrix[1] * unit), self.bits)

    def transposed_times(self, matrix: Pair) -> Pair:
        high, low = _product([a.T for a in self[:3]], matrix, self.bits)
        return high * self.unit[:, None], low * self.unit[:, None]


def design_matrix(rows: Rows, origin: PerColumn) -> Sliced:
    """`[1, X - origin]`, exactly, for an `origin` from `round_origin`."""
    xp, X = namespace(rows.X), rows.X
    if rows.weights is not None:  # a row without weight must not set the units
        X = xp.where(rows.weights[:, None] > 0, X, origin)
    design = with_ones(X, X[:, :0], origin=xp.zeros_like(origin))
    origin = xp.concat([xp.zeros(1, X.dtype), origin])
    # A sum of 2 * length products of two such numbers must fit in the significand.
    bits = (np.finfo(X.dtype).nmant - math.ceil(math.log2(max(design.shape)))) // 2
    largest = xp.maximum(design.max(0) - origin, origin - design.min(0))
    unit = power_of_two(largest) * 2.0 ** (1 - bits)
    whole, middle, rest = _slices(design * (1 / unit), bits)
    whole -= origin / unit
    return Sliced(whole, middle, rest, unit, bits)


def round_origin(mean: PerColumn, std: PerColumn) -> PerColumn:
    """A point near `mean` with no digits far below `std`, so subtracting it rounds nothing."""
    unit = power_of_two(std) / 4
    return namespace(mean).where(std > 0, (mean / unit).round() * unit, mean)


def _slices(matrix: Matrix, bits: int) -> tuple[Matrix, Matrix, Matrix]:
    rint = namespace(matrix).rint
    whole = rint(matrix)
    matrix -= whole  # in place for NumPy, where each new array costs as much as its arithmetic
    matrix *= 2.0**bits
    middle = rint(matrix)
    matrix -= middle
    return whole, middle, matrix


def _product(left: Any, right: Pair, bits: int) -> Pair:
    """`(a1 + (a2 + a3) * fine) @ (b1 + (b2 + b3) * fine)`, with the three largest terms exact."""
    (a1, a2, a3), fine = left, 2.0**-bits
    unit = power_of_two(abs(right[0]).max(0)) * (2 * fine)
    b1, b2, b3 = _slices(right[0] / unit, bits)
    b3 += right[1] / (unit * fine)
    b23 = b2 + b3
    first, second = _times_each(a1, b1, b2, b3), _times_each(a2, b1, b23)
    rounded = first[2] + second[1] * fine + _times_each(a3, b1 + b23 * fine)[0]
    high, low = two_sum(first[0], (first[1] + second[0]) * fine)
    high, low = two_sum(high, low + rounded * fine)
    return high * unit, low * unit


def _times_each(left: Matrix, *rights: Matrix) -> list[Matrix]:
    """In one product, which reads `left` once."""
    k = rights[0].shape[1]
    products = namespace(left).concat([a.T for a in rights]) @ left.T
    return [products[i * k : (i + 1) * k].T for i in range(len(rights))]
