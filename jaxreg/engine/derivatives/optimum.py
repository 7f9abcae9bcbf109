"""Derivatives of an optimum, from the equation that defines it: `gradient(theta, data) = 0`.

Differentiating that gives `hessian @ d_theta = -d_gradient`, with `theta` held still on the right.
So the derivatives do not depend on how the optimum was found, and all solvers have the same ones.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.engine.closed_form.factor import Factor, Fit
from jaxreg.engine.closed_form.standardise import Terms
from jaxreg.engine.closed_form.wide import fit_wide
from jaxreg.engine.descent.curvature import Hessian
from jaxreg.engine.descent.problem import Problem, in_columns
from jaxreg.engine.descent.rss_problem import rss_problem
from jaxreg.engine.numerics.backend import Linear, replace_if
from jaxreg.engine.numerics.frame import length
from jaxreg.engine.numerics.rows import Rows
from jaxreg.engine.numerics.tracing import derivative_only, differentiated_as, without_derivatives
from jaxreg.loss import Params

Outputs: TypeAlias = tuple[Params, Any]  # and the RSS
WideFit: TypeAlias = Callable[[Rows, Terms], Fit]
ELSEWHERE = 1e-3  # of theta's length; with more than this undetermined, it is not the shortest


def at_optimum(problem: Problem, theta: Array, hessian: Hessian, singular: Array) -> Outputs:
    """The parameters and RSS at `theta`, the optimum of a scaled problem, made differentiable.

    Of many solutions, the shortest is the one of the form `rss_hessian @ multiplier`. That
    condition moves it in the directions where the gradient is always 0.
    """
    theta = jax.lax.stop_gradient(in_columns(theta))

    def solve(times: Linear, vector: Array) -> Array:
        return problem.solve_linear(times, vector, hessian)

    root = jax.lax.custom_root(jax.grad(problem.objective), theta, lambda _, found: found, solve)
    # An iterative solve of zeros takes no time, whichever way it is differentiated.
    shortest = problem.rss_hessian_times(hessian.solve(singular * theta))
    root += derivative_only(singular * hessian.undetermined(singular * shortest))
    return problem.params(root), problem.rss(root)


def for_few_rows(
    outputs: Outputs, rows: Rows, terms: Terms, where: Any = True, fit: WideFit = fit_wide
) -> Outputs:
    """Give a fit on `rss` the derivatives of a wide `fit`, if too few rows have weight."""
    if not rows.wide and rows.weights is None:
        return outputs
    return differentiated_as(_by_rows, outputs, outputs, rows, terms, where, fit)


def nan_if_elsewhere(params: Params, theta: Array, hessian: Hessian, singular: Array) -> Params:
    """A run that ended at another of many solutions has no derivative that we know."""
    theta = jax.lax.stop_gradient(in_columns(theta))
    away = length(hessian.undetermined(singular * theta)) > ELSEWHERE * length(theta)
    poison = jnp.where(away, jnp.nan, 0.0)
    return jax.tree.map(lambda a: a + derivative_only(a * poison), params)


def with_closed_form_derivatives(fit: Fit, rows: Rows, terms: Terms, factor: Factor) -> Fit:
    outputs = differentiated_as(_by_columns, fit[:2], fit.params, rows, terms.ridge, factor)
    return Fit(*for_few_rows(outputs, rows, terms), fit.rank)


def _by_columns(params: Params, rows: Rows, ridge: Array, factor: Factor) -> Outputs:
    problem = rss_problem(rows, ridge, factor, scale=True).following_the_data()
    still_rows, still_ridge = without_derivatives((rows, ridge))
    hessian = rss_problem(still_rows, still_ridge, factor, scale=True).hessian
    theta = problem.theta(params).at[0].set(0)  # centred data need no intercept
    return at_optimum(problem, theta, hessian, hessian.is_singular())


def _by_rows(outputs: Outputs, rows: Rows, terms: Terms, where: Any, fit: WideFit) -> Outputs:
    def wide() -> Outputs:
        params, rss, _ = fit(rows.with_y_in_columns(), terms)
        return jax.tree.map(lambda new, old: new.reshape(old.shape), (params, rss), outputs)

    few = rows.wide or rows.count() < rows.X.shape[1] + terms.intercept
    return replace_if(few & where, wide, outputs)
