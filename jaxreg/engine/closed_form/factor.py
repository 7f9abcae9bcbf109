"""The factored Hessian of the standardised problem, which is all that a solve needs."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg.engine.closed_form.standardise import Survey
from jaxreg.engine.numerics.backend import namespace
from jaxreg.engine.numerics.frame import Frame
from jaxreg.loss import Params


class Fit(NamedTuple):
    params: Params
    rss: Any
    rank: Any


class Factor(NamedTuple):
    """Describes C: the standardised columns' correlations, with the ridge on its diagonal.

    The Hessian is `2 * total` times C for the coefficients, and `2 * total` for the intercept.
    """

    survey: Survey
    sound: Any  # false if columns in huge units hide others that the rows need
    by_cholesky: Any
    root: Any  # root.T @ root is C, less the ridge if X has fewer rows than columns
    projected: Any  # root.T @ projected is the columns' covariance with the targets
    basis: Any  # orthonormal columns that span the directions which the data determine
    whiten: Any  # whiten @ whiten.T inverts C in those directions
    ridge_inverse: Any  # that of C in all others: 0, unless a ridge holds wide data in place
    rank: Any
    error: Any  # for each coefficient, an estimate of the relative error of a solve
    slopes: Any  # the standardised solution, before any refinement
    unexplained: Any  # its mean square residual, for each standardised target

    @property
    def frame(self) -> Frame:
        frame = self.survey.frame
        return frame._replace(x_gain=namespace(self.root).where(self.sound, frame.x_gain, np.nan))

    @property
    def total(self) -> Any:
        return self.survey.total

    def solve(self, v: Any) -> Any:
        """Apply the inverse Hessian, times `2 * total`, to an array shaped like `theta`."""
        slopes = self.solve_slopes(v[1:])
        return namespace(v).vstack([self.frame.intercept_gain * v[0], slopes])

    def solve_slopes(self, v: Any) -> Any:
        slopes = self.whiten @ (self.whiten.T @ v)
        if self.basis.shape[1] == len(v):
            return slopes
        # Project twice, as the inverse magnifies what rounding leaves of the first.
        return slopes + self.ridge_inverse * self._outside(self._outside(v))

    def undetermined(self, v: Any) -> Any:
        """The part of `v` that changes no fitted value."""
        xp = namespace(v)
        return xp.vstack([xp.zeros_like(v[0]), self._outside(v[1:])])

    def _outside(self, slopes: Any) -> Any:
        return slopes - self.basis @ (self.basis.T @ slopes)


def triangular_factor(survey: Survey, root: Any, whiten: Any, projected: Any, error: Any) -> Factor:
    """From a triangle and its inverse, in which a constant column stands as a unit vector."""
    xp, d, slopes = namespace(root), len(root), whiten @ projected
    varies = (survey.frame.x_gain > 0).astype(root.dtype)
    explained = (projected**2 + (survey.penalty[:, None] * slopes) ** 2).sum(0)
    return Factor(
        survey=survey,
        sound=np.True_,
        by_cholesky=np.True_,
        root=root * varies,
        projected=projected,
        basis=xp.where(xp.eye(d, dtype=bool), varies, 0),
        whiten=whiten,
        ridge_inverse=xp.zeros_like(survey.total),
        rank=(varies.sum() + survey.frame.intercept_gain).astype(np.int32),
        error=error,
        slopes=slopes,
        unexplained=xp.maximum((survey.spread * survey.gain)[d:] ** 2 - explained, 0),
    )


def magnified(perturbation: Any, whiten: Any) -> Any:
    """`trace(diag(perturbation) @ inverse)`: what errors in a matrix's diagonal do to a solve."""
    return (whiten * whiten * perturbation[:, None]).sum()
