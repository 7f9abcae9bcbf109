"""Derivatives of an optimum, from the equation that defines it: `gradient(theta, data) = 0`.

By the implicit function theorem, with `theta` held fixed on the right,

    H @ d_theta = -d_gradient

So the derivatives do not depend on how the optimum was found, and all solvers have the same ones.
Nothing is differentiated through a factorisation, where repeated singular values would give NaN.

If H is singular, that leaves the part of `d_theta` in its null space to `null_space.py`.
"""

from typing import Any

import jax
import jax.numpy as jnp

from jaxreg.engine.closed_form.factor import Factor
from jaxreg.engine.derivatives.null_space import Hessian, kept_shortest
from jaxreg.engine.derivatives.wide import Outputs, for_few_rows
from jaxreg.engine.descent.curvature import Curvature
from jaxreg.engine.descent.problem import Problem, in_columns
from jaxreg.engine.descent.robust import mean_and_variance, with_inlier_moments
from jaxreg.engine.inputs.data import Data
from jaxreg.engine.numerics.backend import reciprocal
from jaxreg.engine.numerics.shapes import Flag, Linear, Matrix, Theta
from jaxreg.engine.numerics.tracing import derivative_only, differentiated_as, without_derivatives
from jaxreg.engine.solution import Fit
from jaxreg.loss import Params, rss


def at_optimum(problem: Problem, theta: Theta, curvature: Curvature, singular: Flag) -> Outputs:
    """The parameters and RSS at `theta`, the optimum of a scaled problem, made differentiable."""
    theta = jax.lax.stop_gradient(in_columns(theta))

    def solve(times: Linear, vector: Theta) -> Theta:
        method = (lambda _, v: curvature.solve(v)) if problem.loss is rss else curvature.solve_other
        return jax.lax.custom_linear_solve(times, vector, method, symmetric=True)

    root = jax.lax.custom_root(jax.grad(problem.objective), theta, lambda _, found: found, solve)
    hessian = Hessian(problem.hessian_times, curvature.solve, curvature.undetermined, singular)
    root = kept_shortest(root, hessian)
    return problem.params(root), problem.rss(root)


def differentiable(problem: Problem) -> Problem:
    """The same problem, whose standardisation has the derivatives of the moments that it came from.

    The shortest solution depends on the columns' scales, and so do the steps of an unfinished run.
    """
    problem = problem.centred(any_size=True)
    if not problem.scaled:
        return problem
    rows, moments = problem.data.rows.with_y_in_columns(), problem.moments
    weights, units = rows.all_weights()[:, None], moments.units

    def changes(centred: Matrix, inverse_scale: Any) -> tuple[Any, Any]:
        """In the mean, and in the variance over the square of the scale."""
        mean, variance = mean_and_variance(centred * inverse_scale, weights, units.has_intercept)
        return derivative_only(mean) * reciprocal(inverse_scale), derivative_only(variance)

    X = rows.X if problem.x_is_centred else rows.X - units.x_mean
    x_mean, x_variance = changes(X, units.x_inverse_scale)
    y_mean, y_variance = changes(rows.y - units.y_mean, 1 / units.y_scale)
    ridge, inverse_scale = problem.data.ridge, units.x_inverse_scale
    if not problem.data.has_one_ridge:  # then one scale means one in units of each ridge's root
        growth = derivative_only(ridge) * reciprocal(without_derivatives(ridge))
        shares = (moments.x_std * inverse_scale) ** 2
        pooled = (x_variance - growth * shares).mean() + growth * shares.mean()
    else:
        pooled = x_variance.mean()
    x_variance = jnp.where(problem.on_one_scale, pooled, x_variance)
    x_variance += derivative_only(ridge * reciprocal(weights.sum())) * inverse_scale * inverse_scale
    moments = moments._replace(
        mean_remainder=moments.mean_remainder + jnp.concat([x_mean, y_mean]),
        inverse_scale=moments.inverse_scale / jnp.sqrt(1 + jnp.concat([x_variance, y_variance])),
    )
    robust = problem.robust
    if problem.loss is not rss:
        robust = with_inlier_moments(robust, problem.loss, problem.data.rows, units)
    return problem._replace(moments=moments, robust=robust)


def with_derivatives(fit: Fit, data: Data, factor: Factor) -> Fit:
    """For the closed form on tall data."""
    if not data.transformed:
        return fit
    data, parameters = data.in_columns(), len(data.precision) + data.intercept
    outputs = differentiated_as(_by_columns, (fit.params, fit.rss), fit.params, data, factor)
    is_square = (data.rows.count() == parameters) & (fit.rank == parameters)
    return Fit(*for_few_rows(outputs, data, where=~is_square), fit.rank)


def _by_columns(params: Params, data: Data, factor: Factor) -> Outputs:
    problem = Problem(data, loss=rss, scaled=True, moments=factor.moments, factor=factor)
    curvature = without_derivatives(problem).centred(any_size=True).curvature
    theta = problem.theta(params).at[0].set(0)  # centred data need no intercept
    return at_optimum(differentiable(problem), theta, curvature, curvature.is_singular())
