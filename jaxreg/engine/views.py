"""What the layers above the solvers may know of a fit's insides, for NumPy data."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import ArrayLike
from jaxreg.engine.closed_form.factor import Factor, factorise, factorise_by_qr
from jaxreg.engine.closed_form.refine import refine, solve
from jaxreg.engine.closed_form.standardise import first_origin, standardise
from jaxreg.engine.descent.curvature import MAX_FACTORED
from jaxreg.engine.descent.problem import Problem, in_columns
from jaxreg.engine.descent.set_up import has_a_short_side, largest_curvature, set_up
from jaxreg.engine.inputs.call import prepare
from jaxreg.engine.inputs.data import Data
from jaxreg.engine.numerics.blocks import Rows
from jaxreg.engine.numerics.shapes import Matrix, PerColumn, PerTarget, Theta, Vector
from jaxreg.engine.numerics.tracing import to_numpy
from jaxreg.engine.shortest import shorten
from jaxreg.engine.solution import Solution, as_solution
from jaxreg.loss import Params, rss


def accurate_factor(
    rows: Rows, *, ridge: ArrayLike, intercept: bool
) -> tuple[Factor, Callable[[], Solution] | None]:
    """A factor that is good for standard errors and, for tall data, the closed form by it."""
    X, y, weights = rows
    call = prepare(X, y, weights=weights, ridge=ridge, intercept=intercept, may_shift=False)
    factor = call.jit_unless_numpy(_accurate_factor)(call.data)

    def closed_form() -> Solution:
        return call.result(call.jit_unless_numpy(_solve)(call.data, factor), throw=True)

    return factor, None if call.data.is_wide else closed_form


def _accurate_factor(data: Data) -> Factor:
    data = data.in_columns()
    if data.is_wide:  # the columns' products would take far more room than the data
        return factorise_by_qr(data, first_origin(data))
    return factorise(data, standardise(data), accurate=True)


def _solve(data: Data, factor: Factor) -> Solution:
    return as_solution(refine(data.in_columns(), factor, solve(factor)), data.rows.y.ndim)


class Descended(NamedTuple):
    """The problem that a descent on `rss` from zero sees, in its own coordinates."""

    design: Matrix  # (n, 1 + d): the derivative of each fitted value in `theta`
    rows: Rows  # with no X, and with `y` less the fitted values at zero
    penalty: PerColumn  # the ridge adds `penalty @ theta[1:]**2`
    hessian: Matrix  # (1 + d, 1 + d), the same for every target
    gradient: Theta  # at zero
    start: Theta  # the user's parameters at zero, intercept first
    to_params: Matrix  # (1 + d, 1 + d): their derivative in `theta`, for a `y_scale` of 1
    y_scale: PerTarget
    largest_curvature: float | None = None  # if the descent has only an estimate of it


def as_descended(
    X: ArrayLike, rows: Rows, *, ridge: ArrayLike, intercept: bool, scale: bool, rank: int
) -> Descended:
    """`X` is that of `rows` with its dtypes, and `rank` is the closed form's."""
    call = prepare(
        X, rows.y, weights=rows.weights, ridge=ridge, intercept=intercept, may_shift=False
    )
    data, d = call.data, rows.X.shape[1]
    problem = set_up(call, loss=rss, scale=scale, shortest=scale)
    seen = to_numpy(call.jit(_differentiate)(problem))
    if scale and data.goes_by_rows and rank < d + intercept and has_a_short_side(data):
        with np.errstate(all="ignore"):  # as the descents report their coefficients
            shortened = shorten(Params(seen.to_params[0], seen.to_params[1:]), 0, data)
        seen = seen._replace(to_params=np.vstack(shortened))
    if d > MAX_FACTORED:
        seen = seen._replace(largest_curvature=float(call.jit(largest_curvature)(problem)))
    return seen


def _differentiate(problem: Problem) -> Descended:
    problem = problem.centred(any_size=True)
    zero, units, row_units = in_columns(problem.theta(None)), problem.units, problem.row_units
    X, y, weights = problem.with_standardised_y(problem.data.rows)

    def gradient(column: Vector) -> Vector:
        return jax.grad(problem.objective)(zero.at[:, 0].set(column))[:, 0]

    def to_params(column: Vector) -> Vector:
        plain = units._replace(y_mean=jnp.zeros(1), y_scale=jnp.ones(1))
        return jnp.vstack(plain.to_params(column[:, None]))[:, 0]

    columns = (X - row_units.x_mean) * units.x_inverse_scale
    return Descended(
        design=jnp.column_stack([jnp.full(len(X), units.has_intercept), columns]),
        rows=Rows(None, y - row_units.y_mean, weights),
        penalty=problem.data.ridge * units.x_inverse_scale**2,
        hessian=jax.jacfwd(gradient)(zero[:, 0]),
        gradient=jax.grad(problem.objective)(zero),
        start=jnp.vstack(units.to_params(zero)),
        to_params=jax.jacfwd(to_params)(zero[:, 0]),
        y_scale=units.y_scale,
    )
