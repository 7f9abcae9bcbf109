"""Derivatives of an optimum, from the equation that defines it: `gradient(theta, data) = 0`.

Differentiating that gives `hessian @ d_theta = -d_gradient`, with `theta` held still on the right.
So the derivatives do not depend on how the optimum was found, and all solvers have the same ones.
"""

from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.engine.problem import Problem, in_columns
from jaxreg.engine.rss_problem import rss_problem
from jaxreg.linalg.backend import Linear, replace_if
from jaxreg.linalg.factor import Factor, Fit
from jaxreg.linalg.frame import length
from jaxreg.linalg.rows import Rows
from jaxreg.linalg.survey import Terms
from jaxreg.linalg.wide import fit_wide
from jaxreg.loss import Params
from jaxreg.tracing import derivative_only, differentiated_as

Outputs: TypeAlias = tuple[Params, Any]  # and the RSS
ELSEWHERE = 1e-3  # of theta's length; with more than this undetermined, it is not the shortest


def at_optimum(problem: Problem, theta: Array) -> Outputs:
    """The parameters and RSS at `theta`, the optimum of a scaled problem, made differentiable.

    Of many solutions, the shortest is the one of the form `rss_hessian @ multiplier`. That
    condition stands in for the equation in the directions where the gradient is always 0.
    """
    theta, factor = jax.lax.stop_gradient(in_columns(theta)), problem.factor
    not_unique = (~is_unique(factor)).astype(theta.dtype)
    multiplier = factor.solve(theta)

    def equation(candidate: Array) -> Array:
        gradient = jax.grad(problem.objective)(candidate) / (2 * factor.total)
        shortest = problem.rss_hessian_times(multiplier) / (2 * factor.total)
        return gradient + not_unique * factor.undetermined(candidate - shortest)

    def precondition(vector: Array) -> Array:
        return factor.solve(vector) + not_unique * factor.undetermined(vector)

    def solve(hessian: Linear, vector: Array) -> Array:
        return problem.solve_linear(hessian, vector, precondition)

    root = jax.lax.custom_root(equation, theta, lambda _, found: found, solve)
    return problem.params(root), problem.rss(root)


def for_few_rows(outputs: Outputs, rows: Rows, terms: Terms, where: Any = True) -> Outputs:
    """Give a fit on `rss` the wide closed form's derivatives, if too few rows have weight."""
    if not rows.wide and rows.weights is None:
        return outputs
    return differentiated_as(_by_rows, outputs, outputs, rows, terms, where)


def nan_if_elsewhere(params: Params, factor: Factor, theta: Array) -> Params:
    """A run that ended at another of many solutions has no derivative that we know."""
    theta = jax.lax.stop_gradient(in_columns(theta))
    away = length(factor.undetermined(theta)) > ELSEWHERE * length(theta)
    poison = jnp.where(~is_unique(factor) & away, jnp.nan, 0.0)
    return jax.tree.map(lambda a: a + derivative_only(a * poison), params)


def with_closed_form_derivatives(fit: Fit, rows: Rows, terms: Terms, factor: Factor) -> Fit:
    outputs = differentiated_as(_by_columns, fit[:2], fit.params, rows, terms.ridge, factor)
    return Fit(*for_few_rows(outputs, rows, terms), fit.rank)


def _by_columns(params: Params, rows: Rows, ridge: Array, factor: Factor) -> Outputs:
    problem = rss_problem(rows, ridge, factor, scale=True).following_the_data()
    theta = problem.theta(params).at[0].set(0)  # centred data need no intercept
    return at_optimum(problem, theta)


def _by_rows(outputs: Outputs, rows: Rows, terms: Terms, where: Any) -> Outputs:
    def wide() -> Outputs:
        params, rss, _ = fit_wide(rows.with_y_in_columns(), terms)
        return jax.tree.map(lambda new, old: new.reshape(old.shape), (params, rss), outputs)

    few = rows.wide or rows.count() < rows.X.shape[1] + terms.intercept
    return replace_if(few & where, wide, outputs)


def is_unique(factor: Factor) -> Array:
    return factor.rank >= len(factor.slopes) + factor.frame.intercept_gain
