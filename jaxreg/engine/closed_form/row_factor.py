"""The factor of wide data, which is of the products of their rows, since that side is shorter."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg.engine.closed_form.cholesky import half_the_digits, inverse_row_lengths
from jaxreg.engine.closed_form.factor import magnified
from jaxreg.engine.closed_form.rank import (
    MAX_NOISE_SHARE,
    made_of_rounding,
    rounding_noise,
)
from jaxreg.engine.closed_form.row_space import RowSpace
from jaxreg.engine.closed_form.standardise import Terms
from jaxreg.engine.numerics.backend import cholesky, invert_triangle, namespace, replace_if, svd
from jaxreg.engine.numerics.tall_qr import tall_qr


class RowFactor(NamedTuple):
    """Describes `K = Z @ Z.T + ridge`, with the directions that `RowSpace` fills in."""

    whiten: Any  # whiten @ whiten.T inverts K, in the directions that the data determine
    by_cholesky: Any
    slopes: Any  # if not, the solution, since `Z.T @ dual` would round away its small directions
    rank: Any  # of the fit
    dependent: Any  # whether some rows are combinations of others, with no ridge to part them
    error: Any  # an estimate of the relative error of a solve

    def solve(self, v: Any) -> Any:
        return self.whiten @ (self.whiten.T @ v)


def factorise_rows(space: RowSpace, terms: Terms) -> RowFactor:
    """By Cholesky if that keeps about half the digits; else by QR and, if need be, an SVD."""
    Z, xp, (n, d) = space.Z, namespace(space.Z), space.Z.shape
    K = Z @ Z.T + space.diagonal() + space.fill * space.level * space.level.T
    whiten, diagonal = cholesky(K)[1], xp.diagonal(K)

    # The eigenvalue that rounding, of the data or of ours, can make of 0.
    eps = float(np.finfo(Z.dtype).eps)
    unit_noise = rounding_noise(space.count, column=np.ones((), Z.dtype))
    data_square, column_square = mean_squares = space.mean_squares(terms)
    noise = data_square + unit_noise**2 * column_square
    held = space.ridge > noise
    fast = RowFactor(
        whiten=whiten,
        by_cholesky=np.True_,
        slopes=xp.zeros((d, space.target.shape[1]), Z.dtype),
        rank=xp.where(held, d + terms.intercept, space.count).astype(np.int32),
        dependent=np.False_,
        error=eps * inverse_row_lengths((whiten**2).sum(1) * diagonal).max(),
    )

    def by_qr() -> RowFactor:
        filling = [xp.sqrt(space.diagonal()), space.fill**0.5 * space.level.T]
        Q, R = tall_qr(xp.vstack([Z.T, *filling]))
        whiten = invert_triangle(R)
        along_q, penalty = whiten.T @ space.target, xp.sqrt(space.ridge)[None]
        by_row = xp.sqrt(noise + unit_noise**2 * diagonal)
        along_q -= made_of_rounding(along_q, whiten, penalty, Z.T, by_row)
        factor = fast._replace(
            whiten=whiten,
            by_cholesky=np.False_,
            slopes=along_q,
            error=eps * xp.sqrt(magnified(diagonal, whiten)),
        )
        independent = held | (noise * (whiten * whiten).sum() <= MAX_NOISE_SHARE)
        factor = replace_if(~independent, lambda: by_svd(R), factor)
        return factor._replace(slopes=(Q @ factor.slopes)[:d])

    def by_svd(R: Any) -> RowFactor:
        U, s, Vt = svd(R)
        keep, drowned, _ = space.judge_rank(s, mean_squares, terms)
        inverse = 1 / xp.where(keep, s, np.inf)
        lost, dependent = (~keep).sum(dtype=s.dtype), ~keep[-1]
        whiten = Vt.T * inverse
        return RowFactor(
            whiten=whiten,
            by_cholesky=np.False_,
            slopes=U @ (whiten.T @ xp.where(drowned, np.nan, space.target)),
            rank=(space.count - lost).astype(np.int32),
            dependent=dependent,
            error=eps * s[0] * xp.sqrt(inverse @ inverse),
        )

    perturbation = eps * diagonal / half_the_digits(Z.dtype, n) + noise / MAX_NOISE_SHARE
    return replace_if(~(magnified(perturbation, whiten) <= 1), by_qr, fast)
