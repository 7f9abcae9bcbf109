"""A least squares problem as every solver takes it."""

from typing import Any, NamedTuple

from jaxreg.engine.numerics.backend import epsilon, namespace
from jaxreg.engine.numerics.blocks import Rows
from jaxreg.engine.numerics.shapes import Flag, PerColumn
from jaxreg.engine.numerics.tracing import without_derivatives


class Data(NamedTuple):
    """Checked, and in the working precision. It is a pytree, so compiled programs take it whole."""

    rows: Rows
    ridge: Any  # () or (d,)
    intercept: bool
    precision: PerColumn  # how far rounding may have moved each column, as a fraction of its values
    transformed: bool = False  # under `jit`, `vmap` or `grad`
    optimistic: bool = False  # whether to leave the careful paths out of the program
    ridge_may_be_zero: bool = False  # for some columns, if each has its own

    @property
    def is_wide(self) -> bool:
        """Whether there are no more rows than columns."""
        return len(self.rows.X) <= len(self.precision)

    @property
    def has_few_rows(self) -> Flag:
        """Like `is_wide`, for the rows that have weight. It is a `bool` if the shapes settle it."""
        if self.is_wide or self.rows.weights is None:
            return self.is_wide
        return self.rows.count() <= len(self.precision)

    @property
    def has_one_ridge(self) -> bool:
        return not self.ridge.ndim

    @property
    def goes_by_rows(self) -> Flag:
        """Whether the fit is a sum of few rows, and so the shortest in the data's own units."""
        return self.has_one_ridge and self.has_few_rows

    @property
    def rounding(self) -> PerColumn:
        """The `precision` by which columns are judged constant or collinear.

        With a ridge the solution is unique, and only the working precision can blur it.
        """
        xp = namespace(self.precision)
        return xp.where(self.ridge > 0, epsilon(self.precision), self.precision)

    def with_rows(self, **fields: Any) -> "Data":
        """With another `X`, `y` or `weights`."""
        return self._replace(rows=self.rows._replace(**fields))

    def in_columns(self) -> "Data":
        """With a column of `y` for each target, even if there is only one."""
        return self._replace(rows=self.rows.with_y_in_columns())

    def detached(self) -> "Data":
        """`in_columns`, and without derivatives: a fit gets its own from the optimum's equation."""
        return without_derivatives(self.in_columns()) if self.transformed else self.in_columns()
