"""A summary of all the rows so far, which takes in more rows and other summaries.

It is the triangle of `closed_form/triangle.py`, about an origin that follows the mean. It is kept
in two parts, `triangle` and `recent`. Adding a row to a million others would round most of it away,
and always in the same direction. So rows go into `recent`, which joins `triangle` ever more seldom.
"""

from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import jax
import numpy as np

from jaxreg.arrays import matmul
from jaxreg.engine.closed_form.factor import Factor, factor_of_triangle
from jaxreg.engine.closed_form.refine import in_own_units, solve
from jaxreg.engine.closed_form.triangle import extend_triangle, merge_triangles
from jaxreg.engine.inputs.data import Data
from jaxreg.engine.numerics.backend import epsilon, namespace, reciprocal, replace_if
from jaxreg.engine.numerics.blocks import Rows, rough_mean
from jaxreg.engine.numerics.doubled import two_sum
from jaxreg.engine.numerics.matrices import tall_triangle
from jaxreg.engine.numerics.shapes import Matrix, Number, PerVariable, Vector
from jaxreg.engine.solution import Fit

S = TypeVar("S", bound="Summary")
FEWEST_UPDATES = 16  # of `recent`, before it joins `triangle`
ORIGIN_ROUNDINGS = 1024  # times `eps**2 * origin`: what moving it may do to an exact column


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Summary:
    """Of `A = sqrt(weights) * [1, X - origin, y - origin]`, which has `1 + d + k` columns.

    These fields are a stored format, which the docstring of `RunningFit` describes.
    """

    origin: PerVariable
    triangle: Matrix
    recent: Matrix
    updates: Vector
    count: Number
    precision: PerVariable
    tangent: Matrix
    n_targets: int | None = field(metadata={"static": True})
    intercept: bool = field(metadata={"static": True})

    @property
    def n_features(self) -> int:
        """The columns of `X`."""
        return self.origin.shape[-1] - (self.n_targets or 1)


def empty_leaves(width: int, *, square: bool) -> dict[str, Any]:
    """Unless they are `square`, the triangles grow with the rows, which suits only NumPy."""
    shape = (1 + width if square else 1, 1 + width)
    return dict(
        origin=np.zeros(width),
        triangle=np.zeros(shape),
        recent=np.zeros(shape),
        updates=np.zeros(2),
        count=np.zeros(()),
        precision=np.zeros(width),
        tangent=np.zeros(shape) if square else None,
    )


def add_rows(summary: S, rows: Rows, low: Rows | None, decay: Number) -> S:
    """`low` holds any digits of the data that `rows`, in the working precision, could not."""
    xp = namespace(summary.origin)
    if decay is not None:
        # Old rows still fix parameters, but their rounding fades with their weight.
        fixing = xp.minimum(summary.count, 1 + summary.n_features) * (decay > 0)
        root, count = xp.sqrt(decay), xp.maximum(xp.minimum(decay, 1) * summary.count, fixing)
        summary = replace(
            summary, triangle=root * summary.triangle, recent=root * summary.recent, count=count
        )
    if not len(rows.X):
        return summary
    if summary.intercept:
        total, mean = _total_and_mean(summary)
        added = len(rows.X) if rows.weights is None else rows.weights.sum()
        share = added * reciprocal(total + added)
        summary = moved(summary, (1 - share) * mean + share * _near_the_mean(rows))
    recent = extend_triangle(summary.recent, *less_the_origin(rows, low, summary.origin))
    return _settled(replace(summary, recent=recent, count=summary.count + rows.count()))


def less_the_origin(rows: Rows, low: Rows | None, origin: PerVariable) -> tuple[Rows, PerVariable]:
    """The rows and an origin that is yet to be subtracted, which spares a copy if it can."""
    if low is None:
        return rows, origin
    d, X, y = rows.X.shape[1], rows.X, rows.y
    X, y = X - origin[:d], y - origin[d:]
    if namespace(X) is not np:
        X, y = jax.lax.optimization_barrier((X, y))  # XLA reorders sums of constants
    return rows._replace(X=X + low.X, y=y + low.y), 0 * origin


def combine(summaries: S) -> S:
    """Of summaries that are stacked along a first axis, the heaviest takes in the others."""
    xp, (totals, means) = namespace(summaries.origin), _total_and_mean(summaries)
    heaviest = totals.argmax()
    origin = float(summaries.intercept) * matmul(totals * reciprocal(totals.sum()), means)
    aligned = moved(summaries, origin)
    others = xp.where((xp.arange(len(totals)) == heaviest)[:, None, None], 0, aligned.triangle)
    rows = xp.concat([aligned.recent, others]).reshape(-1, 1 + len(origin))
    return _settled(
        replace(
            summaries,
            origin=origin,
            triangle=aligned.triangle[heaviest],
            recent=tall_triangle(rows),
            updates=summaries.updates[heaviest],
            count=summaries.count.sum(),
            precision=summaries.precision.max(0),
            tangent=summaries.tangent[0],
        )
    )


def _total_and_mean(summary: Summary) -> tuple[Number, PerVariable]:
    """A triangle's first row is `sqrt(total) * [1, mean - origin]`, give or take a sign."""
    a, b = summary.triangle[..., 0, :], summary.recent[..., 0, :]
    sums = a[..., :1] * a + b[..., :1] * b
    return sums[..., 0], summary.origin + sums[..., 1:] * reciprocal(sums[..., :1])


def _near_the_mean(rows: Rows) -> PerVariable:
    if rows.weights is None or namespace(rows.X) is np:
        return rough_mean(rows)
    share = rows.weights * reciprocal(rows.weights.sum())  # a few rows could all be masked
    return jax.numpy.concat([matmul(share, rows.X), matmul(share, rows.y)])


def moved(summary: S, origin: PerVariable) -> S:
    """About another origin. Only the first row of a triangle has any part of the ones."""
    xp, step = namespace(origin), origin - summary.origin
    step = xp.concat([xp.zeros_like(step[..., :1]), step], axis=-1)[..., None, :]
    triangle, recent = (R - R[..., :1] * step for R in (summary.triangle, summary.recent))
    return replace(summary, origin=origin, triangle=triangle, recent=recent)


def _settled(summary: S) -> S:
    """Count an update of `recent`. After n updates, neither part has had over `sqrt(2 * n)`."""
    xp, (settled, recent) = namespace(summary.origin), summary.updates

    def joined() -> tuple[Matrix, Matrix, Vector]:
        triangle = merge_triangles(summary.triangle, summary.recent)
        return triangle, 0 * summary.recent, xp.stack([settled + 1, 0 * recent])

    as_it_is = summary.triangle, summary.recent, xp.stack([settled, recent + 1])
    is_due = recent >= xp.maximum(settled, FEWEST_UPDATES)
    triangle, rest, updates = replace_if(is_due, joined, as_it_is)
    return replace(summary, triangle=triangle, recent=rest, updates=updates)


def _stacked(a: Matrix, b: Matrix) -> Matrix:
    """Their rows, with the first two rotated so that only one has any part of the ones (Givens)."""
    xp = namespace(a)
    size = reciprocal(xp.hypot(a[0, 0], b[0, 0]))
    cos, sin = a[0, 0] * size, b[0, 0] * size
    return xp.vstack([cos * a[0] + sin * b[0], cos * b[0] - sin * a[0], a[1:], b[1:]])


def factor_of(summary: Summary, ridge: Number) -> Factor:
    xp, d, eps = namespace(summary.origin), summary.n_features, epsilon(summary.origin)
    R, count = _stacked(summary.triangle, summary.recent), summary.count
    precision = xp.maximum(summary.precision[:d], eps)
    data = Data(Rows(None, None, None), ridge, summary.intercept, precision)
    # A column that came with more digits kept them, so its offset is no sign of rounding.
    origin = xp.where(summary.precision < eps, ORIGIN_ROUNDINGS * eps, 1) * summary.origin
    few_rows = data.has_one_ridge and (bool(count <= d) if xp is np else count <= d)
    factor = factor_of_triangle(R, data, origin=origin, count=count, few_rows=few_rows)
    offset = float(summary.intercept) * R[0, 1:] * reciprocal(R[0, 0])
    mean, remainder = two_sum(summary.origin, offset)
    return factor._replace(moments=factor.moments._replace(mean=mean, mean_remainder=remainder))


def fit_of(summary: Summary, factor: Factor) -> Fit:
    R, d = _stacked(summary.triangle, summary.recent), summary.n_features
    fit = in_own_units(solve(factor), factor)
    # The first row of R holds the mean residual, which an intercept takes away.
    residuals = (R[:, 1 + d :] - R[:, 1 : 1 + d] @ fit.params.coef)[int(summary.intercept) :]
    return fit._replace(rss=(residuals * residuals).sum())


def inverse_root(factor: Factor) -> Matrix:
    """(d, r): times its transpose, it inverts the centred `X.T @ W @ X + ridge`."""
    moments = factor.moments
    return moments.x_inverse_scale[:, None] * factor.inverse_root / moments.total**0.5


def covariance_from(inverse: Matrix, mean: Vector, of_the_mean: Number) -> Matrix:
    """The intercept is `y_mean - mean @ coef`, and `y_mean` is independent of `coef`."""
    xp, between = namespace(inverse), -inverse @ mean
    first = xp.concat([(of_the_mean - mean @ between)[None], between])
    return xp.vstack([first, xp.column_stack([between, inverse])])
