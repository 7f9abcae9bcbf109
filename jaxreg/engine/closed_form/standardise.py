"""The first step: each column's mean and standard deviation, and the products of the columns.

    Z = sqrt(weights / total) * (X - mean) / scale        scale**2 = variance + ridge / total

Counting the ridge as variance keeps the diagonal of `Z.T @ Z + penalty**2` at 1.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import matmul
from jaxreg.engine.closed_form.rank import is_constant
from jaxreg.engine.inputs.data import Data
from jaxreg.engine.numerics import blocks, shapes
from jaxreg.engine.numerics.backend import by_platform, epsilon, namespace, reciprocal, sums
from jaxreg.engine.numerics.blocks import Rows, fold
from jaxreg.engine.numerics.doubled import two_sum
from jaxreg.engine.numerics.shapes import Matrix, Number, PerColumn, PerRow, PerTarget, PerVariable
from jaxreg.loss import Params

LARGE_OFFSET = 4  # times a column's scale; up to it, products of uncentred columns lose two bits
TINY_BLOCK = (512, 11)  # rows and columns, up to which plain sums beat a matrix product


class Standardisation(NamedTuple):
    """Columns become `(X - x_mean) * x_inverse_scale`, and targets `(y - y_mean) / y_scale`.

    The parameters of that problem are one array, `theta`, whose first row is the intercept.
    """

    x_mean: PerColumn
    x_inverse_scale: PerColumn  # 0 takes a constant column out of the model
    y_mean: PerTarget
    y_scale: PerTarget
    has_intercept: Number  # 1 or 0

    def to_params(self, theta: shapes.Theta) -> Params:
        coef = theta[1:] * self.x_inverse_scale[:, None] * self.y_scale
        at_the_mean = self.y_mean + self.has_intercept * theta[0] * self.y_scale
        return Params(at_the_mean - self.x_mean @ coef, coef)

    def with_intercept(self, coef: shapes.Slopes) -> Params:
        """The fit with these coefficients that passes through the means."""
        return Params(self.y_mean - self.x_mean @ coef, coef)

    def to_change(self, step: shapes.Theta) -> Params:
        """How the parameters change when `theta` changes by `step`."""
        return self._replace(y_mean=jnp.zeros_like(self.y_mean)).to_params(step)

    def to_theta(self, params: Params) -> shapes.Theta:
        above_the_mean = params.intercept + self.x_mean @ params.coef - self.y_mean
        slopes = params.coef * reciprocal(self.x_inverse_scale)[:, None]
        return jnp.vstack([self.has_intercept * above_the_mean, slopes]) / self.y_scale


class Moments(NamedTuple):
    """Of the columns of `[X, y]`. Without an intercept they are taken about zero."""

    total: Number  # of the weights, or 1 if all are 0
    mean: PerVariable
    mean_remainder: PerVariable  # what rounding took from `mean`
    std: PerVariable
    inverse_scale: PerVariable  # 0 for a constant column of X
    ridge_std: Any  # sqrt(ridge / total): () or (d,)
    rounding: PerColumn  # how far rounding the data may have moved a value, in the column's units
    has_intercept: Number  # 1 or 0; with no weight at all there is none

    @property
    def units(self) -> Standardisation:
        d, mean, inverse = len(self.rounding), self.mean, self.inverse_scale
        return Standardisation(mean[:d], inverse[:d], mean[d:], 1 / inverse[d:], self.has_intercept)

    @property
    def x_inverse_scale(self) -> PerColumn:
        return self.inverse_scale[: len(self.rounding)]

    @property
    def x_std(self) -> PerColumn:
        """0 for a constant column."""
        return namespace(self.std).where(
            self.x_inverse_scale > 0, self.std[: len(self.rounding)], 0
        )

    @property
    def largest_offset(self) -> Number:
        """Of any column's mean from 0, in units of its scale."""
        return abs(self.units.x_mean * self.x_inverse_scale).max()

    @property
    def has_large_offsets(self) -> shapes.Flag:
        return self.largest_offset > LARGE_OFFSET

    @property
    def has_ridge(self) -> shapes.Flag:
        """On every column."""
        return (self.ridge_std > 0).all()

    @property
    def penalty(self) -> PerColumn:
        """The ridge adds `|penalty * slopes|**2` to the standardised problem."""
        return self.ridge_std * self.x_inverse_scale

    @property
    def noise(self) -> PerColumn:
        """`rounding`, on the standardised columns."""
        return self.rounding * self.x_inverse_scale


def moments_of(
    data: Data, *, total: Number, origin: PerVariable, offset: PerVariable, std: PerVariable
) -> Moments:
    """From sums about an `origin`, whose distance to the mean is `offset`."""
    xp, d, (mean, remainder) = namespace(std), len(data.precision), two_sum(origin, offset)
    in_x, has_weight = np.arange(len(mean)) < d, total > 0
    precision = xp.concat([data.rounding, np.full(len(mean) - d, epsilon(mean), mean.dtype)])
    total = xp.where(has_weight, total, 1)
    ridge_std = xp.sqrt(data.ridge / total)

    scale = xp.hypot(std, _for_x(ridge_std, d, like=std))
    scale = xp.where(xp.isinf(scale), np.nan, scale)  # to be reported, and not taken as constant
    if_constant = xp.where(in_x, np.inf, xp.where(mean == 0, 1, abs(mean)))
    return Moments(
        total=total,
        mean=mean,
        mean_remainder=remainder,
        std=std,
        inverse_scale=1 / xp.where(is_constant(scale, mean, precision), if_constant, scale),
        ridge_std=ridge_std,
        rounding=(precision * xp.hypot(mean, std))[:d],
        has_intercept=(has_weight & data.intercept).astype(mean.dtype),
    )


def _for_x(values: Any, d: int, like: PerVariable) -> PerVariable:
    """One value or `d`, for the columns of X, and 0 for those of y."""
    xp = namespace(like)
    return xp.concat([values + xp.zeros(d, like.dtype), xp.zeros(len(like) - d, like.dtype)])


def first_origin(data: Data) -> PerVariable:
    """A point near the means. Sums about it lose no digits to a large offset."""
    xp, rows = namespace(data.rows.X), data.rows
    return blocks.rough_mean(rows) if data.intercept else xp.zeros(rows.width, rows.X.dtype)


class Correlations(NamedTuple):
    moments: Moments
    matrix: Matrix  # (d, d + k): Z.T @ [Z, standardised y]
    gram_error: Number  # its relative rounding; infinite if a square left the range of floats


def standardise(data: Data) -> Correlations:
    """For tall data, in one pass: the products of the columns about an origin hold it all."""
    origin, d = first_origin(data), len(data.precision)
    gram, squares = fold(partial(_products, origin=origin), data.rows)
    xp, info, total = namespace(gram), np.finfo(gram.dtype), gram[0, 0]
    products, square = gram[:, 1:] * reciprocal(total), squares[1:] * reciprocal(total)
    offset = products[0] * float(data.intercept)
    variance = xp.maximum(square - offset * offset, 0)
    moments = moments_of(data, total=total, origin=origin, offset=offset, std=xp.sqrt(variance))
    inverse, mean = moments.inverse_scale, moments.mean
    matrix = inverse[:d, None] * (products[1:] - offset[:d, None] * offset) * inverse

    # Centring amplifies rounding by `mean square about the origin / scale**2`.
    mean_rounding = (info.eps * mean) ** 2
    if_constant = info.eps * square / mean_rounding  # its variance must be sure to be under that
    amplification = xp.where(inverse > 0, square * inverse * inverse, if_constant)
    squared_scale = variance + mean_rounding + _for_x(moments.ridge_std, d, like=mean) ** 2
    in_range = ((squared_scale > info.tiny / info.eps) | (total == 0)) & (squared_scale < np.inf)
    gram_error = info.eps * xp.where(in_range, amplification, np.inf).max().clip(min=1)
    return Correlations(moments, matrix, gram_error)


def _products(block: Rows, origin: PerVariable) -> tuple[Matrix, Any]:
    """The weighted products of `[1, X]` with `[1, X, y]`, less the origin, and the squares."""
    is_tiny = len(block.X) <= TINY_BLOCK[0] and 1 + block.width <= TINY_BLOCK[1]
    if namespace(block.X) is jnp and is_tiny:
        return by_platform(block, origin, cpu=_by_sums, other=_by_matrix_product)
    return _by_matrix_product(block, origin)


def _by_matrix_product(block: Rows, origin: PerVariable) -> tuple[Matrix, Any]:
    columns, count = blocks.weighted_columns(block, origin), 1 + block.X.shape[1]
    if block.y.shape[1] > max(count // 2, blocks.MANY_TARGETS):  # their own products are not needed
        return columns[:, :count].T @ columns, (columns * columns).sum(0)
    gram = columns.T @ columns
    return gram[:count], gram.diagonal()


def _by_sums(block: Rows, origin: PerVariable) -> tuple[Matrix, Any]:
    """Thousands of tiny problems under `vmap` run ten times as fast in one loop of plain sums."""
    X, y, weights = block
    values = [a[:, j] for a in (X, y) for j in range(a.shape[1])]
    z = [jnp.ones_like(values[0])] + [value - origin[j] for j, value in enumerate(values)]
    wz = z if weights is None else [weights * column for column in z]
    i, j = np.tril_indices(len(z))
    place = np.zeros((len(z), len(z)), np.int32)
    place[i, j] = place[j, i] = range(len(i))
    gram = jnp.stack(sums(*(wz[a] * z[b] for a, b in zip(i, j))))[place]
    return gram[: 1 + X.shape[1]], gram.diagonal()


def moments_alone(data: Data) -> Moments:
    """Where the columns are not multiplied together: two passes, and no copy of a large `X`."""
    rows, has_mean, d = data.rows, float(data.intercept), len(data.precision)
    xp, total = namespace(rows.X), rows.all_weights().sum()

    def means_of(terms: Callable[[Matrix, slice, PerRow], list[Matrix]]) -> list[PerVariable]:
        """Of each of the `terms` of a block's values, given their columns and their weights."""

        def of_block(block: Rows) -> list[PerVariable]:
            share = block.all_weights() * reciprocal(total)
            of_x, of_y = terms(block.X, np.s_[:d], share), terms(block.y, np.s_[d:], share)
            return [xp.concat([matmul(share, x), matmul(share, y)]) for x, y in zip(of_x, of_y)]

        return fold(of_block, rows, size=blocks.cached_block_size(rows))

    mean, unit = means_of(lambda values, *_: [values, abs(values)])
    origin, inverse_unit = has_mean * mean, reciprocal(unit)  # in which no square overflows

    def about_the_origin(values: Matrix, columns: slice, share: PerRow) -> list[Matrix]:
        scaled = values - origin[columns]
        if rows.weights is not None:  # a row without weight may be huge
            scaled *= (share > 0)[:, None]
        scaled *= inverse_unit[columns]
        return [scaled, scaled * scaled]

    offset, square = means_of(about_the_origin)
    offset *= has_mean
    std = unit * xp.sqrt(xp.maximum(square - offset * offset, 0))
    return moments_of(data, total=total, origin=origin, offset=unit * offset, std=std)
