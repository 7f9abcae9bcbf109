"""Move a descent on wide data to the solution that is shortest in the data's own units.

Steps along the gradient keep to the shortest solution on the columns that they descend, which are
standardised. Descending on one common scale instead would crawl whenever the units differ. So the
coefficients afterwards lose the part that changes no fitted value. That takes a factor of the rows.
If they are too many for one, the descent is on a common scale after all, and needs no moving.
"""

from typing import Any, NamedTuple

from jaxreg.engine.closed_form.standardise import Terms
from jaxreg.engine.closed_form.wide import fit_wide
from jaxreg.engine.derivatives.optimum import for_few_rows
from jaxreg.engine.descent.objective import Objective
from jaxreg.engine.descent.rules import Rule
from jaxreg.engine.descent.task import has_a_short_side
from jaxreg.engine.inputs.boundary import Data
from jaxreg.engine.numerics.backend import namespace, replace_if
from jaxreg.engine.numerics.rows import Rows
from jaxreg.engine.numerics.tracing import is_traced, to_numpy
from jaxreg.engine.solution import Solution, Status
from jaxreg.loss import Params


class AlongGradients(NamedTuple):
    """Marks a rule whose steps are sums of gradients. Others may choose a solution on purpose."""

    rule: Rule

    def init(self, loss: Objective, params: Any) -> Any:
        return self.rule.init(loss, params)

    def step(self, loss: Objective, params: Any, state: Any) -> tuple[Any, Any]:
        return self.rule.step(loss, params, state)

    @property
    def tracked_gradient(self) -> Any:
        return getattr(self.rule, "tracked_gradient", None)


def shortest_in_own_units(solution: Solution, data: Data, terms: Terms) -> Solution:
    """For a run from zero on `rss`. With more rows than columns, or a ridge, it changes nothing."""
    rows = data.rows
    if not has_a_short_side(rows) or (rows.weights is None and not rows.wide):
        return solution
    known = not (is_traced(solution.rank) or is_traced(terms.ridge))
    if known and not _may_be_one_of_many(to_numpy(solution.rank), rows, to_numpy(terms)):
        return solution
    solution = to_numpy(solution) if data.on_host else solution
    return data.compute(_shorten, solution, rows, terms, data.transformed)


def shorten(params: Params, axis: int, rows: Rows, terms: Terms) -> Params:
    """The closed form's fit to the same fitted values. `axis` is that of X's columns in `coef`."""
    xp = namespace(rows.X)
    moved = xp.moveaxis(params.coef, axis, 0)
    coef, no_ridge = moved.reshape(len(moved), -1), xp.zeros_like(terms.ridge)
    level, new = fit_wide(rows._replace(y=rows.X @ coef), terms._replace(ridge=no_ridge)).params
    return Params(
        intercept=params.intercept + level.reshape(moved.shape[1:]),
        coef=xp.moveaxis(new.reshape(moved.shape), 0, axis),
    )


def _shorten(solution: Solution, rows: Rows, terms: Terms, transformed: bool) -> Solution:
    xp, d = namespace(rows.X), rows.X.shape[1]

    def shortened() -> Solution:
        params, history = shorten(solution.params, 0, rows, terms), solution.history
        if transformed:
            params = for_few_rows((params, solution.rss), rows, terms, where=solution.ok)[0]
        if history is not None:
            history = history._replace(params=shorten(history.params, 1, rows, terms))
        drowned = solution.ok & ~xp.isfinite(params.intercept).all()
        status = xp.where(drowned, Status.NON_FINITE.value, solution.status)
        return solution._replace(params=params, history=history, status=status)

    needed = (rows.count() <= d) & _may_be_one_of_many(solution.rank, rows, terms)
    return replace_if(needed, shortened, solution)


def _may_be_one_of_many(rank: Any, rows: Rows, terms: Terms) -> Any:
    return terms.ridge == 0 if rank is None else rank < rows.X.shape[1] + terms.intercept
