"""Choose between the fast factor and the careful one."""

from typing import Any

import numpy as np

from jaxreg.engine.closed_form.cholesky import (
    cholesky_factor,
    correlate,
    half_the_digits,
    products_with,
    triangle_of,
)
from jaxreg.engine.closed_form.factor import Factor
from jaxreg.engine.closed_form.qr import factor_of_triangle, qr_factor, triangle
from jaxreg.engine.closed_form.refine import rss_is_rough
from jaxreg.engine.closed_form.standardise import Terms, survey_rows
from jaxreg.engine.numerics.backend import finite_part, namespace, replace_if
from jaxreg.engine.numerics.rows import Rows, is_one_large_block, rough_mean

ACCURATE = 2**10  # roundings for each column: 2e-13 for one in float64, and 1e-9 for 4,000


def factorise(rows: Rows, terms: Terms, *, accurate: bool = False) -> Factor:
    """By Cholesky if that keeps about half the digits, which refinement makes whole; else by QR.

    An `accurate` factor is for results that are not refined, such as standard errors.
    """
    limit = _limit(rows, accurate)
    if is_one_large_block(rows) and not rows.wide:
        return _after_a_survey(rows, terms, limit)

    def careful(origin: Any) -> Factor:
        return factor_of_triangle(triangle(rows, origin), origin, rows.count(), terms)

    origin = find_origin(rows, terms.intercept)
    if rows.wide:
        return careful(origin)
    trusted, fast = cholesky_factor(*correlate(rows, origin, terms), limit)
    return replace_if(~trusted, lambda: careful(origin + finite_part(fast.survey.offset)), fast)


def _after_a_survey(rows: Rows, terms: Terms, limit: float) -> Factor:
    """With many columns a few more passes cost little, and one survey for both compiles sooner."""
    survey, eps = survey_rows(rows, terms), float(np.finfo(rows.X.dtype).eps)
    columns = survey.standardised(rows)
    trusted, fast = cholesky_factor(products_with(columns, rows.X.shape[1])[0], survey, eps, limit)
    factor = replace_if(~trusted, lambda: qr_factor(columns, survey, rows.count()), fast)
    return factor._replace(survey=survey)  # the same, but XLA need not choose between the two


def accurate_triangle(rows: Rows, origin: np.ndarray) -> np.ndarray:
    """QR's triangle of NumPy rows, by Cholesky where that is as good: it is ten times as fast."""
    terms = Terms(ridge=0.0, intercept=True, precision=np.zeros(rows.X.shape[1]))
    trusted, factor = cholesky_factor(*correlate(rows, origin, terms), _limit(rows, accurate=True))
    if trusted and not rss_is_rough(factor) and factor.frame.x_gain.all():
        return triangle_of(factor)
    return triangle(rows, origin)


def find_origin(rows: Rows, intercept: bool) -> Any:
    xp = namespace(rows.X)
    if not intercept:
        return xp.zeros(rows.X.shape[1] + rows.y.shape[1], dtype=rows.X.dtype)
    return xp.concat(rough_mean(rows))


def _limit(rows: Rows, accurate: bool) -> float:
    dtype, d = rows.X.dtype, rows.X.shape[1]
    limit = half_the_digits(dtype, d)
    return min(ACCURATE * d * float(np.finfo(dtype).eps), limit) if accurate else limit
