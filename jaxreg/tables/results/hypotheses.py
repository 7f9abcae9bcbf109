"""F tests. In whitened coordinates, a hypothesis says in which directions the fit is zero."""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from jaxreg.tables.results.inference import Inference
from jaxreg.tables.results.whitening import NEGLIGIBLE

NESTING_TOLERANCE = 1e-4  # the sine of an angle; raw powers lose many digits to rounding


class FTest(NamedTuple):
    statistic: float = np.nan
    p_value: float = np.nan
    why_not: str = ""


def overall_f_test(inference: Inference) -> FTest:
    """Of the hypothesis that every coefficient is zero, the intercept apart."""
    count = int(inference.solution.rank) - inference.has_intercept
    if why_not := _why_not(inference, count):
        return FTest(why_not=why_not)
    if inference.is_classical:  # this needs no rows
        explained = max(inference.total_sum_of_squares - float(inference.solution.rss), 0)
        return _result(explained / count / inference.variance, count, inference)
    spanned = np.linalg.svd(inference.factor.inverse_root, full_matrices=False).Vh[:count]
    return f_test(inference, np.pad(spanned, ((0, 0), (1, 0))).T)


def are_nested(smaller: Inference, larger: Inference) -> bool:
    """Whether, on the same rows, the larger model can fit all that the smaller can."""
    inner, outer = smaller.orthonormal_design, larger.orthonormal_design
    outside = np.linalg.norm(inner - outer @ (outer.T @ inner), axis=0)
    return bool((outside <= NESTING_TOLERANCE).all())


def added_directions(smaller: Inference, larger: Inference, within: Inference) -> np.ndarray:
    """What `larger` has and `smaller` lacks, as orthonormal columns in those of `within`."""
    coordinates, projectors = within.orthonormal_design, []
    for inference in (smaller, larger):
        basis = coordinates.T @ inference.orthonormal_design
        projectors.append(basis @ basis.T)
    count = int(larger.solution.rank - smaller.solution.rank)
    return np.linalg.eigh(projectors[0] - projectors[1]).eigenvectors[:, :count]


def f_test(inference: Inference, directions: np.ndarray) -> FTest:
    """Wald's F = g' inverse(V) g / q, for the fit g along q directions, with the covariance V."""
    count = directions.shape[1]
    if why_not := _why_not(inference, count):
        return FTest(why_not=why_not)
    y = inference.rows.y
    if (abs(directions[0]) < NEGLIGIBLE).all():  # the mean has no part, and would only cost digits
        y = y - inference.factor.moments.units.y_mean[0]
    fit = (inference.weights**0.5 * y) @ inference.orthonormal_design @ directions
    if inference.is_classical:
        return _result(fit @ fit / count / inference.variance, count, inference)
    if inference.rests_on_one_row(directions.T).any():
        return FTest(
            why_not=f"it rests on a row of leverage 1, which has no {inference.errors} error"
        )
    _, deviations, axes = np.linalg.svd(inference.covariance_root @ directions, full_matrices=False)
    if len(deviations) < count or deviations[-1] <= NEGLIGIBLE * inference.variance**0.5:
        return FTest(why_not="the errors' covariance is singular, as it is with too few clusters")
    return _result(((axes @ fit / deviations) ** 2).mean(), count, inference)


def _why_not(inference: Inference, count: int) -> str:
    if not count:
        return "there is no term to test"
    if np.isnan(inference.test_degrees_of_freedom):
        return "there is no estimate of the noise"
    if inference.exact:
        return "the fit is exact"
    return "the solver stopped too far from the optimum" if inference.unsettled else ""


def _result(statistic: float, count: int, inference: Inference) -> FTest:
    p_value = fdtrc(count, inference.test_degrees_of_freedom, statistic)
    return FTest(float(statistic), float(p_value))
