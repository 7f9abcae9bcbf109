"""Move a descent on few rows to the solution that is shortest in the data's own units.

Steps along the gradient keep to the shortest solution on the columns that they descend, which are
standardised. Descending on one common scale instead would crawl whenever the units differ. So the
coefficients afterwards lose the part that changes no fitted value. That takes a factor of the rows.
If they are too many for one, the descent is on a common scale after all, and needs no moving.

The closed form needs neither. It factors wide data by their rows, in `closed_form/wide.py`, and
makes the same choice from a triangle of few rows, in `closed_form/factor.py`.
"""

import jax

from jaxreg.engine.closed_form import wide
from jaxreg.engine.closed_form.centred import centre, rows_with_weight
from jaxreg.engine.derivatives.wide import for_few_rows, with_derivatives
from jaxreg.engine.descent.set_up import has_a_short_side
from jaxreg.engine.inputs.call import Call
from jaxreg.engine.inputs.data import Data
from jaxreg.engine.numerics.backend import namespace, replace_if
from jaxreg.engine.numerics.shapes import Flag, Number
from jaxreg.engine.numerics.tracing import is_traced, to_numpy
from jaxreg.engine.solution import Solution, Status
from jaxreg.loss import Params


def shortest_in_own_units(solution: Solution, call: Call) -> Solution:
    """For a run from zero on `rss`. With more rows than columns, or a ridge, it changes nothing."""
    data = call.data
    may_have_few_rows = data.is_wide or data.rows.weights is not None
    if not (may_have_few_rows and data.has_one_ridge and has_a_short_side(data)):
        return solution
    if not (is_traced(solution.rank) or is_traced(data.ridge)):
        rank, ridge = jax.device_get((solution.rank, data.ridge))
        if not _may_be_one_of_many(rank, ridge, data):
            return solution
    solution = to_numpy(solution) if call.on_host else solution
    return call.jit_unless_numpy(_shorten_run)(data, solution)


def shorten(params: Params, axis: int, data: Data) -> Params:
    """The closed form's fit to the same fitted values. `axis` is that of X's columns in `coef`."""
    xp = namespace(data.rows.X)
    moved = xp.moveaxis(params.coef, axis, 0)
    data = data.with_rows(y=data.rows.X @ moved.reshape(len(moved), -1))
    data = data._replace(ridge=xp.zeros_like(data.ridge))

    few, index = rows_with_weight(data.detached())
    centred = centre(few)
    factor = wide.factorise(centred)
    estimate = wide.solve(centred, factor)
    fit = wide.refine(few, centred, factor, estimate)
    rise, coef = with_derivatives(fit, data, centred, factor, estimate, index).params
    return Params(
        intercept=params.intercept + rise.reshape(moved.shape[1:]),
        coef=xp.moveaxis(coef.reshape(moved.shape), 0, axis),
    )


def _shorten_run(data: Data, solution: Solution) -> Solution:
    def shortened() -> Solution:
        xp, history = namespace(data.rows.X), solution.history
        params = shorten(solution.params, 0, data)
        params, _ = for_few_rows((params, solution.rss), data, where=solution.ok)
        if history is not None:
            history = history._replace(params=shorten(history.params, 1, data))
        lost_to_scaling = solution.ok & ~xp.isfinite(params.intercept).all()
        status = xp.where(lost_to_scaling, Status.NON_FINITE.value, solution.status)
        return solution._replace(params=params, history=history, status=status)

    needed = (
        data.has_few_rows
        & _may_be_one_of_many(solution.rank, data.ridge, data)
        & (data.rows.count() > 0)
    )
    return replace_if(needed, shortened, solution)


def _may_be_one_of_many(rank: Number, ridge: Number, data: Data) -> Flag:
    return ridge == 0 if rank is None else rank < len(data.precision) + data.intercept
