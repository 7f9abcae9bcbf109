"""The closed form: set the gradient of the RSS to zero, and solve that linear equation.

Each function here does so in four steps, for data of its own shape.
"""

from jaxreg.arrays import ArrayLike
from jaxreg.engine.closed_form import wide
from jaxreg.engine.closed_form.centred import centre
from jaxreg.engine.closed_form.factor import factorise
from jaxreg.engine.closed_form.refine import refine, solve
from jaxreg.engine.closed_form.ridges import with_one_ridge
from jaxreg.engine.closed_form.standardise import standardise
from jaxreg.engine.derivatives import optimum as tall_derivatives
from jaxreg.engine.derivatives import wide as wide_derivatives
from jaxreg.engine.inputs.call import prepare
from jaxreg.engine.inputs.data import Data
from jaxreg.engine.solution import Fit, Solution, as_solution


def least_squares(
    X: ArrayLike,
    y: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    ridge: ArrayLike = 0.0,
    intercept: bool = True,
    throw: bool = True,
) -> Solution:
    """Minimise `rss + ridge * |coef|**2` by setting its gradient to zero. It returns a `Solution`.

    If many solutions fit equally well, `rank` shows it. With no more rows than columns, the answer
    is then the one with the shortest `coef`; with more, the shortest on standardised columns.

    Args:
        X: The features, of shape `(n, d)`, or `(n,)` for one. A masked or missing value is NaN.
        y: The targets, of shape `(n,)` or `(n, k)`. pandas objects must have the same index.
        weights: What each row's squares are multiplied by. A row of weight 0 is left out.
        ridge: The penalty on the squares of `coef`, in the data's own units: one number, or one for
            each column. The intercept has none.
        intercept: Whether to fit one. If not, it is 0.
        throw: Whether a failed fit raises, or under `jit` and `vmap` turns NaN. If not, it is
            returned as it ended, and `status` says how.

    >>> line = least_squares([0, 1, 2], [1, 3, 5])
    >>> print(line.intercept, line.coef)
    1.0 [2.]
    """
    call = prepare(X, y, weights=weights, ridge=ridge, intercept=intercept)
    # For JAX arrays this is `jax.jit(closed_form)`. NumPy runs the same code with no compiling.
    solution = call.jit_unless_numpy(closed_form)(call.data)
    return call.result(solution, throw=throw)


def closed_form(data: Data) -> Solution:
    """Solve for whichever are fewer: the columns' slopes, or one number for each row."""
    fit = with_one_ridge(by_rows, data, otherwise=by_columns) if data.is_wide else by_columns(data)
    return as_solution(fit, data.rows.y.ndim)


def by_columns(data: Data) -> Fit:
    """The gradient is zero where `(Z.T @ Z + P) @ slopes = Z.T @ y`: the normal equations.

    `slopes` are `coef * scale`, so the ridge on `coef` is the diagonal `P = ridge / scale**2`.
    """
    fixed = data.detached()  # derivatives come from that equation, and not through the algebra

    correlations = standardise(fixed)  # Z = (X - mean) / scale, with Z.T @ Z and Z.T @ y
    factor = factorise(fixed, correlations)  # R.T @ R = Z.T @ Z + P, with R a triangle
    estimate = solve(factor)  # slopes = inverse(R) @ inverse(R).T @ Z.T @ y
    fit = refine(fixed, factor, estimate)  # solve again, for the gradient that rounding left

    return tall_derivatives.with_derivatives(fit, data, factor)


def by_rows(data: Data) -> Fit:
    """The slopes are a sum of rows, `Z.T @ dual`, where `(Z @ Z.T + ridge) @ dual = y`."""
    fixed = data.detached()

    centred = centre(fixed)  # Z = X - mean
    factor = wide.factorise(centred)  # R.T @ R = Z @ Z.T + ridge
    estimate = wide.solve(centred, factor)  # dual = inverse(R) @ inverse(R).T @ y
    fit = wide.refine(fixed, centred, factor, estimate)  # solve again, for what rounding left

    return wide_derivatives.with_derivatives(fit, data, centred, factor, estimate)
