"""Derivatives of a ridge path, from linear solves in the basis of its singular vectors.

The basis is held fixed, since its own derivatives are infinite wherever two singular values are
equal. In it the short side's products are a diagonal, plus a change that is 0 but for derivatives.
"""

import jax
import jax.numpy as jnp

from jaxreg.engine.closed_form.centred import Centred
from jaxreg.engine.closed_form.path import Path, Spectrum
from jaxreg.engine.derivatives.wide import REFINEMENTS, deviations
from jaxreg.engine.inputs.data import Data
from jaxreg.engine.numerics.backend import epsilon, reciprocal
from jaxreg.engine.numerics.shapes import Matrix, Number, Vector
from jaxreg.engine.numerics.tracing import derivative_only, with_derivatives_of


def ridge_by_ridge(data: Data, ridges: Vector, centred: Centred, spectrum: Spectrum) -> Path:
    """The path again, in a form that JAX can differentiate."""
    weights, wide = data.rows.all_weights(), data.is_wide
    weights = jnp.where(weights > 0, weights, 0)  # a weight of 0 passes on no derivative
    X, y, params = deviations(data.with_rows(weights=weights), centred)
    total = jnp.where(weights.any(), weights.sum(), 1)
    root = jnp.where(weights > 0, jnp.sqrt(jnp.where(weights > 0, weights, 1) / total), 0)
    moving = centred._replace(Z=root[:, None] * X, target=root[:, None] * y, root_share=root)
    Z, target, ones = moving.Z, moving.target, moving.ones

    vectors, values = spectrum.left if wide else spectrum.right, spectrum.singular[:, None] ** 2
    rotated = (Z.T if wide else Z) @ vectors
    if wide:  # beside a huge column, these two products would round the others away
        rotated = with_derivatives_of(rotated, spectrum.right * spectrum.singular)
        filling = centred.filling_eigenvalue**0.5 * (ones.T @ vectors)
        is_filled = (values > centred.filling_eigenvalue / 2).T
        filling = jnp.where(is_filled, filling, derivative_only(filling))
        change = derivative_only(rotated.T @ rotated + filling.T @ filling)
    else:
        change = derivative_only(rotated.T @ rotated)
    # For dependent rows, a ridge that changes half the digits stands for the limit at 0.
    least_ridge = epsilon(values) ** 0.5 * values.min(where=values > 0, initial=1)
    least_ridge = jnp.where(wide & ~values.all(), least_ridge, 0)

    def refined_slopes(along: Matrix, ridge: Number, inverse: Matrix) -> Matrix:
        """`rotated @ along`, whose derivative is a difference that a huge column rounds away."""
        fixed = jax.lax.stop_gradient(rotated)

        def moved(along: Matrix, slopes: Matrix, imbalance: Matrix) -> tuple[Matrix, Matrix]:
            step = inverse * derivative_only(imbalance)
            return along + step, slopes + fixed @ step

        def refined(_: int, old: tuple[Matrix, Matrix]) -> tuple[Matrix, Matrix]:
            along, slopes = old
            return moved(along, slopes, vectors.T @ (target - Z @ slopes) - ridge * along)

        # Start without the derivative's part in the span of the rows, which the steps put back.
        # Its rounding is large in a huge column, and `Z @ slopes` would spread that to the others.
        slopes = rotated @ along
        first = moved(along, slopes, -fixed.T @ slopes)
        return jax.lax.fori_loop(0, REFINEMENTS, refined, first)[1]

    @jax.checkpoint
    def at(ridge: Number) -> Path:
        ridge += jax.lax.stop_gradient((least_ridge - ridge).clip(min=0))
        diagonal = values + ridge
        inverse = jax.lax.stop_gradient(reciprocal(diagonal))

        def solve(v: Matrix) -> Matrix:
            return jax.lax.custom_linear_solve(
                lambda x: diagonal * x + change @ x, v, lambda _, b: inverse * b, symmetric=True
            )

        if wide:  # with the ridge taken out of the residuals and of 1 - leverage
            along = solve(vectors.T @ target)
            ratio = vectors @ along
            residual = jnp.where(values.all(), ridge * ratio, target - Z @ (rotated @ along))
            one_minus_leverage = (vectors * solve(vectors.T).T).sum(1, keepdims=True)
            one_minus_leverage -= ones**2 / (centred.filling_eigenvalue + ridge)
        else:
            along = solve(rotated.T @ target)
            ratio = residual = target - rotated @ along
            one_minus_leverage = 1 - ones**2 - (rotated * solve(rotated.T).T).sum(1, keepdims=True)
        # A quotient's derivative squares its divisor, which must be near 1 to stay in range.
        scale = jax.lax.stop_gradient(reciprocal(one_minus_leverage))
        left_out = scale * ratio * reciprocal(scale * one_minus_leverage)
        slopes = refined_slopes(along, ridge, inverse) if wide else vectors @ along
        return Path(params(slopes), total * (residual**2).sum(0), (left_out**2).sum(0))

    return jax.lax.map(at, ridges / total / centred.unit / centred.unit)
