"""Wide data with a ridge for each column, as wide data with one ridge.

Stretching a column by s shrinks its coefficient by s, and so its ridge by `s**2`.
"""

from collections.abc import Callable
from typing import TypeAlias

from jaxreg.engine.closed_form.standardise import first_origin
from jaxreg.engine.inputs.data import Data
from jaxreg.engine.numerics.backend import namespace, replace_if
from jaxreg.engine.numerics.tracing import without_derivatives
from jaxreg.engine.solution import Fit
from jaxreg.loss import Params

Solver: TypeAlias = Callable[[Data], Fit]


def with_one_ridge(by_rows: Solver, data: Data, *, otherwise: Solver) -> Fit:
    """No stretch makes a ridge 0, so a problem that has such a column is solved `otherwise`."""
    if data.has_one_ridge:
        return by_rows(data)
    xp = namespace(data.rows.X)
    ridge = xp.where(data.ridge > 0, data.ridge, 1)
    largest = without_derivatives(ridge.max())
    stretch = xp.sqrt(largest / ridge)
    origin = first_origin(data.detached())[: len(ridge)]  # or stretching would round large offsets
    fit = by_rows(data.with_rows(X=(data.rows.X - origin) * stretch)._replace(ridge=largest))
    coef = stretch[:, None] * fit.params.coef
    fit = fit._replace(params=Params(fit.params.intercept - origin @ coef, coef))
    has_zeros = data.ridge_may_be_zero and (data.ridge == 0).any()
    return replace_if(has_zeros, lambda: otherwise(data), fit)
