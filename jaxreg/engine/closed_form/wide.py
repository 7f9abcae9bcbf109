"""Factor, solve and refine for no more rows than columns, with one unknown for each row.

    K @ dual = target        K = Z @ Z.T + ridge        slopes = Z.T @ dual

The residuals are `ridge * dual`. With no ridge, this is the shortest of the solutions.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from jaxreg.engine.closed_form import rank
from jaxreg.engine.closed_form.centred import Centred
from jaxreg.engine.closed_form.factor import inverse_row_lengths
from jaxreg.engine.closed_form.refine import MAX_REFINEMENTS, can_double, is_small, needs_doubling
from jaxreg.engine.inputs.data import Data
from jaxreg.engine.numerics import doubled, matrices
from jaxreg.engine.numerics.backend import epsilon, length, namespace, repeat_while, with_care_if
from jaxreg.engine.numerics.shapes import Flag, Matrix, Number, Slopes, Targets
from jaxreg.engine.solution import Fit
from jaxreg.loss import Params

MAX_CANCELLATION = 0.01  # of the target: the rounding of fitted values that are sums of huge terms
TOO_LONG = 10  # times the longest that the shortest standardised slopes could be


class RowFactor(NamedTuple):
    """Describes K, with the directions that `Centred` fills in."""

    inverse_root: Matrix  # (n, n): inverse_root @ inverse_root.T inverts K, where it can be
    by_cholesky: Flag
    slopes: Slopes  # if not, the solution, since `Z.T @ dual` would round away its small directions
    right_root: Matrix  # (d, n): and likewise `Z.T @ inverse_root`, for derivatives
    rank: Number  # of the fit, with the intercept
    dependent: Flag  # whether some rows are combinations of others, with no ridge to part them
    error: Number  # an estimate of the relative error of a solve

    def solve(self, v: Targets) -> Targets:
        return self.inverse_root @ (self.inverse_root.T @ v)


class RowEstimate(NamedTuple):
    dual: Targets
    slopes: Slopes
    residual: Targets


def factorise(centred: Centred) -> RowFactor:
    """By Cholesky if that keeps about half the digits, and else by an SVD and QR."""
    xp, moments, (n, d) = namespace(centred.Z), centred.moments, centred.Z.shape
    K = centred.row_products() + matrices.diagonal_matrix(xp.full(n, centred.ridge))
    inverse_root, eps = matrices.cholesky(K)[1], epsilon(K)
    independent = centred.count - moments.has_intercept
    of_columns = rank.rank_with_ridge(
        independent, moments.penalty, rank.arithmetic_noise(K, centred.count)
    )
    fast = RowFactor(
        inverse_root=inverse_root,
        by_cholesky=np.True_,
        slopes=xp.zeros((d, centred.target.shape[1]), K.dtype),
        right_root=xp.zeros((d, n), K.dtype),
        rank=(of_columns + moments.has_intercept).astype(np.int32),
        dependent=np.False_,
        error=eps * inverse_row_lengths((inverse_root**2).sum(1) * K.diagonal()).max(),
    )
    # As for tall data: half the digits, and no direction that the data's rounding could make.
    rounding = eps * K.diagonal() / rank.half_the_digits(K)
    noise = centred.noise_eigenvalue / rank.MAX_NOISE_SHARE
    trusted = rank.magnified(rounding + noise, inverse_root) <= 1
    careful = partial(_factorise_with_care, centred, K.diagonal())
    return with_care_if(~trusted, careful, fast, optimistic=centred.optimistic)


def _factorise_with_care(centred: Centred, diagonal: Matrix) -> RowFactor:
    """With `[Z, filling] = left @ T.T @ right.T`, and `P @ R` the QR of `[T; sqrt(ridge)]`:

    K = left @ R.T @ R @ left.T        slopes = right @ P[:n] @ inverse(R).T @ left.T @ target
    """
    xp, moments, (n, d) = namespace(centred.Z), centred.moments, centred.Z.shape
    filled = xp.concat([centred.Z, centred.filling()], axis=1)
    U, singular, _, keep, noise = centred.directions(filled)
    left, T, right = matrices.complete_orthogonal(filled, U, keep)
    independent = centred.count - moments.has_intercept - (~keep).sum(dtype=T.dtype)
    of_columns = rank.rank_with_ridge(independent, moments.penalty, noise)
    in_range = xp.arange(n) < keep.sum()
    inverted = in_range | ((of_columns == d) & (centred.ridge > 0))
    added = xp.where(inverted, moments.ridge_std / centred.unit, 1)
    P, R = xp.linalg.qr(xp.vstack([T, matrices.diagonal_matrix(added)]))
    inverse_root = left @ (matrices.invert_triangle(R) * inverted)
    slopes = right[:d] @ (P[:n] @ (inverse_root.T @ centred.target))

    smallest = xp.where(keep, singular, np.inf).min()
    is_lost = _lost_to_scaling(
        centred, slopes, inverse_root * in_range, right[:d] * in_range, smallest
    )
    return RowFactor(
        inverse_root=inverse_root,
        by_cholesky=np.False_,
        slopes=xp.where(is_lost, np.nan, slopes),
        right_root=right[:d] @ (P[:n] * inverted),
        rank=(of_columns + moments.has_intercept).astype(np.int32),
        dependent=~inverted.all(),
        error=epsilon(T) * xp.sqrt(rank.magnified(diagonal, inverse_root)),
    )


def _lost_to_scaling(
    centred: Centred, slopes: Slopes, inverse_root: Matrix, right: Matrix, smallest: Number
) -> Flag:
    """For each target, whether rounding decides the slopes of huge columns that repeat each other.

    With `size` that of the largest column whose slope the rows leave open, there are two signs:

        eps * size**2 * |dual| > |standardised slopes|    rounding that column moves its own slope
        eps * |standardised slopes| > |target| / 100      the fitted values are lost in cancelling

    Either counts only beyond the slopes that the `smallest` standardised singular value explains.
    """
    sizes, eps, target = centred.column_sizes, epsilon(slopes), length(centred.target, axis=0)
    open_size = (sizes * ((right * right).sum(1) < 1 - MAX_CANCELLATION)).max()
    dual = length(inverse_root @ (inverse_root.T @ centred.target), axis=0)
    standardised, expected = length(sizes[:, None] * slopes, axis=0), target / smallest
    is_moved = eps * open_size * dual * open_size > standardised + expected
    return is_moved | (eps * standardised > MAX_CANCELLATION * target + TOO_LONG * eps * expected)


def solve(centred: Centred, factor: RowFactor) -> RowEstimate:
    """After Cholesky, solve again for what the residuals lack of `ridge * dual`."""
    xp, dual = namespace(centred.Z), factor.solve(centred.target)
    slopes = xp.where(factor.by_cholesky, (dual.T @ centred.Z).T, factor.slopes)
    residual = centred.target - centred.Z @ slopes
    step = factor.solve(xp.where(factor.by_cholesky, residual - centred.ridge * dual, 0))
    dual, slopes = dual + step, slopes + (step.T @ centred.Z).T
    # `ridge * dual` has cancelled nothing, but lacks the residuals of rows that conflict.
    return RowEstimate(dual, slopes, xp.where(factor.dependent, residual, centred.ridge * dual))


def refine(data: Data, centred: Centred, factor: RowFactor, estimate: RowEstimate) -> Fit:
    """Go on to the exact solution, if the estimate may be outside the tolerance."""
    (dual, slopes, residual), params = estimate, centred.params(estimate.slopes)
    fit = Fit(params, centred.moments.total * (residual * residual).sum(), factor.rank)
    if not can_double(data.rows):
        return fit

    def exact() -> Fit:
        return fit._replace(params=_in_doubled(data, centred, factor, dual))

    # Two steps shrink the error by `factor.error**2`, so they must start well inside 1.
    converges = (factor.error < epsilon(dual) ** 0.25) & namespace(dual).isfinite(slopes).all()
    needed = needs_doubling(data, factor.error) & converges
    return with_care_if(needed, exact, fit, optimistic=data.optimistic and not is_small(data))


class _Doubled(NamedTuple):
    at_origin: doubled.Pair  # the fitted value there
    slopes: doubled.Pair
    dual: Targets
    steps: Number


def _in_doubled(data: Data, centred: Centred, factor: RowFactor, dual: Targets) -> Params:
    """Repeat the second step of `solve`, with the slopes and residuals in doubled precision."""
    xp, units, sizes = namespace(dual), centred.moments.units, centred.column_sizes
    X = xp.where(units.x_inverse_scale > 0, data.rows.X, units.x_mean) / centred.unit
    origin = doubled.round_origin(units.x_mean / centred.unit, sizes)
    design = doubled.design_matrix(data.rows._replace(X=X), origin)
    root_share, share = centred.root_share[:, None], centred.ones[:, 0] ** 2
    to_the_mean = share @ (X - origin)

    def step(y: Targets, old: _Doubled) -> tuple[Flag, _Doubled]:
        high, low = old.slopes
        at_origin = units.y_mean - to_the_mean @ high
        negated = (-xp.vstack([at_origin, high]), -xp.vstack([xp.zeros_like(at_origin), low]))
        residual = doubled.add((y, 0), design.times(negated))[0]
        step_at_mean = share @ residual
        to_dual = factor.solve(root_share * (residual - step_at_mean) - centred.ridge * old.dual)
        change = centred.Z.T @ to_dual
        new = _Doubled(
            at_origin=(at_origin, step_at_mean - to_the_mean @ change),
            slopes=doubled.add(old.slopes, (change, 0)),
            dual=old.dual + to_dual,
            steps=old.steps + 1,
        )
        # Each slope is judged by its effect on the fitted values.
        left = factor.error * abs(change).max(0) * sizes.max()
        again = (left > epsilon(dual) * abs(high * sizes[:, None]).max(0)).any()
        return again & (new.steps < MAX_REFINEMENTS), new

    high, low = design.transposed_times((root_share * dual, xp.zeros_like(dual)))
    slopes = doubled.add((high[1:], low[1:]), (-to_the_mean[:, None] * high[0], 0))
    start = _Doubled((units.y_mean, units.y_mean), slopes, dual, steps=np.int32(0))
    end = repeat_while(step, data.rows.y, xp.asarray(True), start)
    intercept = doubled.add(end.at_origin, doubled.vector_times(-origin, end.slopes))
    return Params(intercept[0], end.slopes[0] / centred.unit)
