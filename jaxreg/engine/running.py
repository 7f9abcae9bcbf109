"""The calls of a running fit, from their input to their result.

Each runs where a solver would, with the fit's own leaves counted among the data.
"""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import Array, ArrayLike, Scalar, as_array, column_dtypes
from jaxreg.engine.closed_form import running
from jaxreg.engine.closed_form.factor import Factor
from jaxreg.engine.closed_form.running import S, Summary
from jaxreg.engine.derivatives import running as derivatives
from jaxreg.engine.inputs import checks, precision
from jaxreg.engine.inputs.call import NOT_FINITE, Place, nan_if_failed, place_for, status_of
from jaxreg.engine.numerics.backend import namespace
from jaxreg.engine.numerics.blocks import Rows
from jaxreg.engine.numerics.shapes import Flag, Matrix, Number, PerRow, PerVariable
from jaxreg.engine.numerics.tracing import (
    differentiated_as,
    is_traced,
    lenient,
    to_numpy,
    under_transform,
    without_derivatives,
)
from jaxreg.engine.solution import Fit, Solution, Status, as_solution
from jaxreg.errors import JaxregError


def empty(
    kind: type[S], n_features: int, n_targets: int | None, intercept: bool, square: bool = True
) -> S:
    d = checks.as_count("n_features", n_features, least=1)
    k = None if n_targets is None else checks.as_count("n_targets", n_targets, least=1)
    checks.check_size(np.inf if square else 0, d)
    leaves = running.empty_leaves(d + (k or 1), square=square)
    if square and jnp.result_type(float) == np.float64:
        # Weakly typed, so that the carry of a `scan` takes the precision of its data.
        leaves = {name: jnp.full(leaf.shape, 0.0) for name, leaf in leaves.items()}
    return kind(**leaves, n_targets=k, intercept=bool(intercept))


def _place(summaries: list[Summary], *arrays: Any) -> Place:
    """A fit that was saved from float32 and loaded as NumPy goes on in float32."""
    origins = [summary.origin for summary in summaries]
    if any(origin.ndim != 1 for origin in origins):
        raise JaxregError("this RunningFit is a batch of fits; call its methods under jax.vmap")
    settled = [
        origin
        for origin in origins
        if (not origin.weak_type if isinstance(origin, jax.Array) else origin.dtype != np.float64)
    ]
    if settled:  # a finer precision would take the rounding so far for data
        return place_for([min(settled, key=lambda origin: origin.dtype.itemsize)], False)
    return place_for([a for a in arrays if isinstance(a, jax.Array)], under_transform())


def _cast(place: Place, summary: S) -> S:
    """Rounding the origin must not move the rows that are measured from it."""
    origin = summary.origin
    if origin.dtype.itemsize > place.dtype.itemsize and not getattr(origin, "weak_type", False):
        summary = running.moved(summary, origin.astype(place.dtype).astype(origin.dtype))
    return jax.tree.map(place.cast, summary)


def _run(place: Place, function: Any, *args: Any) -> Any:
    return function(*args) if place.on_host else place.jit(function)(*args)


@lenient()
@np.errstate(all="ignore")  # what is not finite is reported
def update(summary: S, X: ArrayLike, y: ArrayLike, weights: Any, decay: Scalar, throw: bool) -> S:
    given = checks.as_rows(X, y, weights)
    _check_columns(summary, given.X, given.y)
    place = _place([summary], given.X, given.y)
    d, k = summary.n_features, summary.n_targets or 1
    own = np.r_[
        precision.as_given(column_dtypes(X), given.X, d),
        precision.as_given(column_dtypes(y), given.y, k),
    ]

    valid: Flag = True
    if given.weights is not None:
        valid = checks.check_weights(given.weights, may_all_be_zero=True)
    decay = checks.as_number("decay", decay)
    any_decay = None if not is_traced(decay) and decay == 1 else place.cast(decay)
    (X, low_x), (y, low_y) = (precision.split(a, place.dtype) for a in given[:2])
    rows, low = Rows(X, y, given.weights), Rows(low_x, low_y, None)
    rows, low, own = jax.tree.map(place.cast, (rows, low, own))
    new = _run(place, _update, _cast(place, summary), rows, low, any_decay, own, valid)

    is_eager = not (is_traced(new.triangle) or is_traced(new.recent))
    if throw and is_eager and not _run(place, is_finite, new):
        checks.name_non_finite(given)
        raise JaxregError(NOT_FINITE)
    return new


def extend(
    summary: S | type[S], X: ArrayLike, y: Array, weights: Any, intercept: bool, throw: bool = True
) -> S:
    """`update` for NumPy data. Given a class, it starts one no larger than its rows need."""
    if isinstance(summary, type):
        n_features, n_targets = as_array("X", X).shape[1], y.shape[1] if y.ndim == 2 else None
        summary = empty(summary, n_features, n_targets, intercept, square=False)
    return update(summary, X, y, weights, decay=1.0, throw=throw)


def _check_columns(summary: Summary, X: Array, y: Array | None = None) -> None:
    if X.shape[1] != summary.n_features:
        raise JaxregError(
            f"X has shape {X.shape}, but this fit has {summary.n_features} features; "
            "give a single row as X[None]"
        )
    expected = (len(X),) if summary.n_targets is None else (len(X), summary.n_targets)
    if y is not None and y.shape != expected:
        raise JaxregError(
            f"y has shape {y.shape}, but with n_targets={summary.n_targets} it must be {expected}"
        )


def _update(summary: S, rows: Rows, low: Rows, decay: Number, own: PerVariable, valid: Flag) -> S:
    xp, shape = namespace(summary.origin), (len(rows.y), summary.n_targets or 1)
    digits = None
    if low.X is not None or low.y is not None:
        digits = Rows(
            0 if low.X is None else low.X, 0 if low.y is None else low.y.reshape(shape), None
        )
    arguments = summary, rows._replace(y=rows.y.reshape(shape)), digits, decay
    new = running.add_rows(*without_derivatives(arguments))
    is_valid = valid if decay is None else valid & ~xp.isnan(decay)
    new = replace(
        new, precision=xp.maximum(new.precision, own), count=xp.where(is_valid, new.count, np.nan)
    )
    return _with_tangent(new, derivatives.after_an_update, *arguments)


def _with_tangent(summary: S, products: Any, *args: Any) -> S:
    if namespace(summary.origin) is np:
        return summary
    zeros = jnp.where(False, summary.recent, 0)  # batched by `vmap` whenever the products are
    return replace(summary, tangent=differentiated_as(products, zeros, *args, summary.origin))


def is_finite(summary: Summary) -> Flag:
    xp = namespace(summary.origin)
    return xp.isfinite(summary.triangle).all() & xp.isfinite(summary.recent).all()


@lenient()
@np.errstate(all="ignore")
def merge(summary: S, other: S) -> S:
    if not isinstance(other, Summary):
        raise JaxregError(f"merge takes another RunningFit, not {type(other).__name__}")
    first, second = ((s.n_features, s.n_targets, s.intercept) for s in (summary, other))
    if first != second:
        raise JaxregError(
            f"(n_features, n_targets, intercept) must agree to merge, but are {first} and {second}"
        )
    place = _place([summary, other])
    return _run(place, _merge, _cast(place, summary), _cast(place, other))


def _merge(summary: S, other: S) -> S:
    xp = namespace(summary.origin)
    return _combine(jax.tree.map(lambda *pair: xp.stack(pair), summary, other))


@lenient()
def merge_across(summary: S, axis_name: Any) -> S:
    place = _place([summary])
    stacked = jax.lax.all_gather(_cast(place, summary), axis_name)
    merged, is_first = _run(place, _combine, stacked), jax.lax.axis_index(axis_name) == 0
    # All members have the same one, but only a sum shows `shard_map` that they do.
    return jax.lax.psum(jax.tree.map(lambda leaf: jnp.where(is_first, leaf, 0), merged), axis_name)


def _combine(summaries: S) -> S:
    new = running.combine(without_derivatives(summaries))
    return _with_tangent(new, derivatives.after_combining, summaries)


def _prepare(summary: Summary, ridge: Any, *arrays: Any) -> tuple[Place, Summary, Number]:
    place = _place([summary], *arrays)
    ridge = checks.as_ridge(ridge, summary.n_features)
    return place, _cast(place, summary), place.cast(ridge)


@lenient()
@np.errstate(all="ignore")
def solve(summary: Summary, ridge: Any, throw: bool) -> tuple[Solution, Factor | None]:
    """For NumPy, also the factor, which standard errors need."""
    place, summary, ridge = _prepare(summary, ridge)
    solution, valid, factor = _run(place, _solve, summary, ridge)
    if is_traced(solution.status):
        return nan_if_failed(solution, valid, ridge, bool(throw)), None
    if not valid:
        raise JaxregError(
            "this fit has no rows with a positive weight, and no ridge; or else it was given an "
            "invalid weight or decay under a transform"
        )
    status = status_of(solution)
    if throw and status != Status.CONVERGED:
        raise JaxregError(
            "this fit is not finite: it was given NaN or inf under a transform, or its units are "
            "beyond the floating-point precision"
        )
    return to_numpy(solution)._replace(status=status) if place.on_host else solution, factor


def _solve(summary: Summary, ridge: Number) -> tuple[Solution, Flag, Factor | None]:
    fixed = without_derivatives(summary)
    factor = running.factor_of(fixed, without_derivatives(ridge))
    fit = running.fit_of(fixed, factor)
    outputs = differentiated_as(
        derivatives.of_the_fit, (fit.params, fit.rss), summary, ridge, factor, fit.params.coef
    )
    solution = as_solution(Fit(*outputs, fit.rank), y_ndim=1 if summary.n_targets is None else 2)
    valid = (summary.count > 0) | ((summary.count == 0) & (ridge > 0).all())
    return solution, valid, factor if namespace(ridge) is np else None


@lenient()
@np.errstate(all="ignore")
def covariance(summary: Summary, ridge: Any) -> Matrix:
    place, summary, ridge = _prepare(summary, ridge)
    return _run(place, _covariance, summary, ridge)


def _covariance(summary: Summary, ridge: Number) -> Matrix:
    factor = running.factor_of(*without_derivatives((summary, ridge)))
    root, moments = running.inverse_root(factor), factor.moments
    of_the_mean = moments.has_intercept / moments.total
    values = running.covariance_from(root @ root.T, moments.units.x_mean, of_the_mean)
    values = differentiated_as(derivatives.of_the_covariance, values, summary, ridge, factor)
    return _nan_unless_sound(values, summary, ridge)


@lenient()
@np.errstate(all="ignore")
def leverage(summary: Summary, X: ArrayLike, ridge: Any) -> PerRow:
    X = checks.as_columns(as_array("X", X))
    _check_columns(summary, X)
    place, summary, ridge = _prepare(summary, ridge, X)
    high, low = jax.tree.map(place.cast, precision.split(X, place.dtype))
    return _run(place, _leverage, summary, ridge, high, low)


def _leverage(summary: Summary, ridge: Number, X: Matrix, low: Matrix | None) -> PerRow:
    factor = running.factor_of(*without_derivatives((summary, ridge)))
    moments, d = factor.moments, summary.n_features
    Z = (X - moments.mean[:d]) + ((0 if low is None else low) - moments.mean_remainder[:d])
    whitened = without_derivatives(Z) @ running.inverse_root(factor)
    values = moments.has_intercept / moments.total + (whitened * whitened).sum(1)
    values = differentiated_as(derivatives.of_the_leverage, values, summary, ridge, factor, Z)
    return _nan_unless_sound(values, summary, ridge)


def _nan_unless_sound(values: Any, summary: Summary, ridge: Number) -> Any:
    xp = namespace(values)
    is_sound = is_finite(summary) & ~xp.isnan(summary.count) & ~xp.isnan(ridge).any()
    return values * xp.where(is_sound, 1.0, np.nan)
