"""A ridge path in the data's own units, and its derivatives."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.engine.closed_form import spectrum as spectra
from jaxreg.engine.closed_form.factorise import factorise
from jaxreg.engine.closed_form.path import Path, column_products, least_ridge, tall_path, wide_path
from jaxreg.engine.closed_form.rank import rounding_noise
from jaxreg.engine.closed_form.row_space import RowSpace, row_space, with_weight
from jaxreg.engine.closed_form.spectrum import Spectrum
from jaxreg.engine.closed_form.standardise import Terms
from jaxreg.engine.numerics.backend import namespace, replace_if, solve_symmetric
from jaxreg.engine.numerics.frame import reciprocal
from jaxreg.engine.numerics.rows import Rows
from jaxreg.engine.numerics.tracing import derivative_only, differentiated_as, without_derivatives
from jaxreg.loss import Params


class Fits(NamedTuple):
    """With a first axis for the ridges, and a last for the targets."""

    params: Params
    rss: Any
    leave_one_out: Any
    rank: Any  # for each ridge


def fit_path(rows: Rows, terms: Terms, ridges: Any) -> Fits:
    """`terms` has no ridge."""
    fits = _fits(rows, terms, ridges)
    if rows.wide or rows.weights is None:
        return fits
    finite = namespace(ridges).isfinite(fits.params.intercept).all()  # in rows of weight 0 too
    few = (rows.count() <= rows.X.shape[1]) & finite
    return replace_if(few, lambda: _fits(with_weight(rows), terms, ridges), fits)


def _fits(rows: Rows, terms: Terms, ridges: Any) -> Fits:
    xp, d = namespace(rows.X), rows.X.shape[1]
    rows = rows.with_zero_weights_held()
    space = row_space(rows, terms)
    scaled = ridges / space.total / space.unit / space.unit
    still_rows, still, still_ridges = without_derivatives((rows, space, scaled))

    if rows.wide:
        spectrum, by_column = spectra.of_rows(still, terms)
        path = wide_path(still, spectrum, by_column, still_ridges)
        rank = space.count - (spectrum.values == 0).sum()
    else:
        gram, by_target = column_products(still)
        trusted, spectrum = spectra.by_eigenvalues(gram, still, terms)

        def careful() -> Spectrum:
            return spectra.of_factor(factorise(still_rows, terms, accurate=True), still)

        spectrum = replace_if(~trusted, careful, spectrum)
        path = tall_path(still, spectrum, by_target, still_ridges)
        rank = (spectrum.values > 0).sum() + terms.intercept
    path = differentiated_as(_ridge_by_ridge, path, space, scaled, spectrum)

    held = still_ridges > rounding_noise(space.count, still.spread.max()) ** 2
    return Fits(
        params=space.params(path.slopes),
        rss=space.total * path.mean_square,
        leave_one_out=xp.where(space.count > terms.intercept, path.leave_one_out, np.nan),
        rank=xp.where(held, d + terms.intercept, rank).astype(np.int32),
    )


def _ridge_by_ridge(space: RowSpace, ridges: Any, spectrum: Spectrum) -> Path:
    """The path again, from linear solves in the eigenvectors' basis, which is held still.

    The eigenvectors' own derivatives would be infinite wherever two eigenvalues are equal.
    """
    (vectors, values, _), wide = spectrum, len(space.Z) <= space.Z.shape[1]
    rotated = (space.Z.T if wide else space.Z) @ vectors
    gram = rotated.T @ rotated
    change = derivative_only(gram + vectors.T @ space.filling(vectors) if wide else gram)

    @jax.checkpoint
    def at(ridge: jax.Array) -> Path:
        diagonal = (values + ridge)[:, None]
        if wide:
            diagonal = jnp.where(values[:, None] > 0, diagonal, least_ridge(spectrum, ridge))
        inverse = jax.lax.stop_gradient(reciprocal(diagonal))

        def solve(v: jax.Array) -> jax.Array:
            return solve_symmetric(lambda x: diagonal * x + change @ x, v, lambda _, b: inverse * b)

        if wide:  # with the ridge taken out of the residuals and of `free`, or 1 - leverage
            along = solve(vectors.T @ space.target)
            ratio = vectors @ along
            residual = space.target - space.Z @ (rotated @ along)
            residual = jnp.where(values.all(), ridge * ratio, residual)
            free = (vectors * solve(vectors.T).T).sum(1, keepdims=True)
            free -= space.level**2 / (space.fill + ridge)
        else:
            along = solve(rotated.T @ space.target)
            ratio = residual = space.target - rotated @ along
            free = 1 - space.level**2 - (rotated * solve(rotated.T).T).sum(1, keepdims=True)
        left_out = ratio * reciprocal(free)
        slopes = (rotated if wide else vectors) @ along
        return Path(slopes, (residual * residual).sum(0), (left_out * left_out).sum(0))

    return jax.lax.map(at, ridges)
