"""The eigenvectors of the short side's products, along which every ridge acts as one division."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg.engine.closed_form.cholesky import half_the_digits
from jaxreg.engine.closed_form.factor import Factor
from jaxreg.engine.closed_form.rank import MAX_NOISE_SHARE
from jaxreg.engine.closed_form.row_space import RowSpace
from jaxreg.engine.closed_form.standardise import Terms
from jaxreg.engine.numerics.backend import eigh, graded_svd, namespace, replace_if, svd
from jaxreg.engine.numerics.frame import reciprocal
from jaxreg.engine.numerics.tall_qr import tall_qr

GRADED = 64  # the ratio of columns' spreads from which an ordinary SVD loses the smaller ones


class Spectrum(NamedTuple):
    vectors: Any
    values: Any  # the squares of the singular values of Z; 0 where the data determine nothing
    error: Any  # an estimate, relative to the smallest of the others


def by_eigenvalues(gram: Any, space: RowSpace, terms: Terms) -> tuple[Any, Spectrum]:
    """Whether this keeps about half the digits, though it squares the condition number."""
    values, vectors = eigh(gram)
    error = float(np.finfo(gram.dtype).eps) * values[-1] / values[0]
    accurate = (values[0] > 0) & (error <= half_the_digits(gram.dtype, len(gram)))
    noise = space.data_noise(terms) ** 2
    independent = noise.max() + noise.sum() / space.count < MAX_NOISE_SHARE * values[0]
    return accurate & independent, Spectrum(vectors, values, error)


def of_factor(factor: Factor, space: RowSpace) -> Spectrum:
    """From the columns' factor with no ridge, which has decided the rank as for any other fit."""
    xp, d = namespace(factor.root), len(factor.root)
    kept = factor.basis.any(0)
    spread = reciprocal(factor.frame.x_gain * space.unit)
    # Large columns go first, and zero rows last.
    order = xp.argsort(-spread)
    root = xp.where(kept[:, None], factor.root * spread, 0)
    root = root[xp.argsort(~kept, stable=True)][:, order]

    graded = spread.max() > GRADED * xp.where(spread > 0, spread, np.inf).min()
    s, Vt = replace_if(graded, lambda: graded_svd(root), svd(root)[1:])
    values = xp.where(xp.arange(d) < kept.sum(), s * s, 0)
    return Spectrum(Vt.T[xp.argsort(order)], values, factor.error.max())


def of_rows(space: RowSpace, terms: Terms) -> tuple[Spectrum, Any]:
    """The spectrum of `Z @ Z.T` with its filling, and `Z.T @ vectors`."""
    Z, xp, d = space.Z, namespace(space.Z), space.Z.shape[1]
    filling = xp.concat([xp.sqrt(space.diagonal()), space.fill**0.5 * space.level], axis=1)
    trusted, fast = by_eigenvalues(Z @ Z.T + filling @ filling.T, space, terms)

    def careful() -> tuple[Spectrum, Any]:
        Q, R = tall_qr(xp.concat([Z, filling], axis=1).T)
        U, s, Vt = svd(R.T)
        keep, drowned, noise = space.judge_rank(s, space.mean_squares(terms), terms)
        s = xp.where(drowned, np.nan, xp.where(keep, s, 0))
        return Spectrum(U, s * s, noise * reciprocal(s).max()), Q[:d] @ Vt.T * s

    return replace_if(~trusted, careful, (fast, Z.T @ fast.vectors))
