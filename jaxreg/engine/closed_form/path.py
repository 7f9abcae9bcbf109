"""Every ridge's fit, and its exact leave-one-out error, from one spectrum.

Leaving a row out changes its residual to `residual / (1 - leverage)`. Along an eigenvector with
the eigenvalue `value`, a ridge leaves the share `ridge / (value + ridge)` of the target unfitted.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxreg.engine.closed_form.refine import tolerance
from jaxreg.engine.closed_form.row_space import RowSpace
from jaxreg.engine.closed_form.spectrum import Spectrum
from jaxreg.engine.numerics.backend import namespace, replace_if
from jaxreg.engine.numerics.frame import reciprocal
from jaxreg.engine.numerics.rows import Rows, add_each, fold

PATH_RTOL = 1e-11  # the estimated error above which a path is refined
REFINEMENTS = 3


class Path(NamedTuple):
    """In the units of a `RowSpace`, with a first axis for the ridges and a last for the targets."""

    slopes: Any
    mean_square: Any  # of the residuals
    leave_one_out: Any  # likewise


def column_products(space: RowSpace, vectors: Any = None) -> tuple[Any, Any]:
    """Those of `Z`, or of `Z @ vectors`, with itself and with the targets."""
    return fold(_products, add_each, _as_rows(space), vectors)


def tall_path(space: RowSpace, spectrum: Spectrum, by_target: Any, ridges: Any) -> Path:
    """`by_target` is `Z.T @ target`."""
    (vectors, values, error), xp = spectrum, namespace(ridges)
    # Where the data determine nothing, a small ridge would only magnify their rounding.
    inverse = xp.where(values > 0, reciprocal(values + ridges[:, None]), 0)[..., None]

    def refined() -> tuple[Any, Any]:
        """By steepest descent. Rotated columns' products are nearly diagonal, and round little."""
        gram, projected = column_products(space, vectors)
        along = inverse * projected
        for _ in range(REFINEMENTS):
            downhill = projected - gram @ along - ridges[:, None, None] * along
            step = inverse * downhill
            curvature = (step * (gram @ step + ridges[:, None, None] * step)).sum(1)
            along += step * ((step * downhill).sum(1) * reciprocal(curvature))[:, None]
        return projected, along

    projected = vectors.T @ by_target
    rough = error > tolerance(ridges.dtype, PATH_RTOL)
    projected, along = replace_if(rough, refined, (projected, inverse * projected))
    sums = fold(_residual_sums, add_each, _as_rows(space), spectrum, projected, along, ridges)
    return Path(vectors @ along, *sums)


def wide_path(space: RowSpace, spectrum: Spectrum, by_column: Any, ridges: Any) -> Path:
    """`by_column` is `Z.T @ vectors`. Residuals and `1 - leverage` both have the ridge as a factor.

    So it cancels, and their ratio is accurate however small the ridge is.
    """
    (vectors, values, _), xp = spectrum, namespace(ridges)
    projected, ridges = vectors.T @ space.target, ridges[:, None]
    inverse = 1 / xp.where(values > 0, values + ridges, least_ridge(spectrum, ridges))
    dual = vectors @ (inverse[..., None] * projected)
    diagonal = inverse @ (vectors * vectors).T - space.level.T**2 / (space.fill + ridges)
    unfitted = xp.where(values > 0, ridges * inverse, 1)[..., None] * projected
    return Path(
        slopes=by_column @ (inverse[..., None] * projected),
        mean_square=(unfitted * unfitted).sum(1),
        leave_one_out=((dual / diagonal[..., None]) ** 2).sum(1),
    )


def least_ridge(spectrum: Spectrum, ridges: Any) -> Any:
    """`ridges`, but no smaller than one that changes half the digits: it stands for the limit."""
    values = spectrum.values
    smallest = values.min(where=values > 0, initial=1)
    return namespace(values).maximum(ridges, float(np.finfo(values.dtype).eps) ** 0.5 * smallest)


def _as_rows(space: RowSpace) -> Rows:
    return Rows(space.Z, namespace(space.Z).concat([space.level, space.target], axis=1), None)


def _products(block: Rows, vectors: Any) -> tuple[Any, Any]:
    Z, y, _ = _counted(block)
    columns = Z if vectors is None else Z @ vectors
    return columns.T @ columns, (y[:, 1:].T @ columns).T


def _counted(block: Rows) -> Rows:
    """The weights are in `Z` already, so any that a block has are 1, or 0 for a repeated row."""
    if block.weights is None:
        return block
    return Rows(block.X * block.weights[:, None], block.y * block.weights[:, None], None)


def _residual_sums(
    block: Rows, spectrum: Spectrum, projected: Any, along: Any, ridges: Any
) -> tuple[Any, Any]:
    (Z, y, _), (vectors, values, error) = _counted(block), spectrum
    xp, level, target, rotated = namespace(Z), y[:, :1], y[:, None, 1:], Z @ vectors

    def combine(coefficients: Any) -> Any:  # for each row, ridge and target
        return xp.tensordot(rotated, coefficients, (1, 1))

    inverse, squares = reciprocal(values), rotated * rotated
    unfitted = ridges[:, None] * reciprocal(values + ridges[:, None])
    free_with_no_ridge = 1 - level * level - (squares @ inverse)[:, None]
    free = free_with_no_ridge + squares @ (inverse * unfitted).T  # 1 - leverage
    residual = target - combine(along)
    left_out = residual * reciprocal(free)[..., None]

    # For a row that alone fixes a parameter, both are 0 but for the ridge, and rounding.
    eps = float(np.finfo(Z.dtype).eps)
    rounding = 8 * eps * len(values) ** 0.5 + xp.minimum(error, eps**0.5)
    alone = (abs(free_with_no_ridge) < rounding) & (free < rounding**0.5)

    def by_the_ridges_part() -> Any:
        share = inverse * reciprocal(values + ridges[:, None])
        ratio = combine(share[..., None] * projected) * reciprocal(squares @ share.T)[..., None]
        return xp.where(alone[..., None], ratio, left_out)

    left_out = replace_if(alone.any(), by_the_ridges_part, left_out)
    return (residual * residual).sum(0), (left_out * left_out).sum(0)
