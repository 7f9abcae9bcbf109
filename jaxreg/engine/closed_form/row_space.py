"""Wide data, centred and weighted, on one scale for all columns so that their units are kept."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import matmul
from jaxreg.engine.closed_form.rank import determined, is_drowned, rounding_noise
from jaxreg.engine.closed_form.standardise import Terms
from jaxreg.engine.numerics import doubled
from jaxreg.engine.numerics.backend import namespace, sums
from jaxreg.engine.numerics.rows import Rows
from jaxreg.engine.numerics.tracing import without_derivatives
from jaxreg.loss import Params


class RowSpace(NamedTuple):
    """The problem `|target - Z @ slopes|**2 + ridge * |slopes|**2`, with `coef = slopes / unit`.

    `Z @ Z.T` is singular by construction: centred rows sum to 0, and a row without weight is 0.
    No solution has a part in those directions, so they are filled in.
    """

    Z: Any
    target: Any
    ridge: Any
    unit: Any
    x_mean: Any
    y_mean: Any
    total: Any  # of the weights
    count: Any  # of the rows that have weight
    root: Any  # of each row's share of the weight, as a column
    level: Any  # the direction that centring empties, as a column; 0 without an intercept
    empty: Any  # 1 for a row without weight, as a column; None without weights
    spread: Any  # about the length of each column of Z

    @property
    def fill(self) -> float:
        """An eigenvalue of middling size, given that the largest entry of Z is about 1."""
        return self.Z.shape[1] ** 0.5

    def times(self, v: Any) -> Any:
        """`(Z @ Z.T + ridge) @ v`, filled in."""
        return matmul(self.Z, (v.T @ self.Z).T) + self.ridge * v + self.filling(v)

    def params(self, slopes: Any) -> Params:
        coef = slopes / self.unit
        return Params(self.y_mean - self.x_mean @ coef, coef)

    def filling(self, v: Any) -> Any:
        filled = self.level * (self.level * v).sum(0)
        return self.fill * (filled if self.empty is None else filled + self.empty * v)

    def diagonal(self) -> Any:
        """The ridge, and the filling for rows without weight."""
        xp = namespace(self.Z)
        added = self.ridge if self.empty is None else self.ridge + self.fill * self.empty
        return xp.where(xp.eye(len(self.Z), dtype=bool), added, 0)

    def data_noise(self, terms: Terms) -> Any:
        """How far rounding the data may have moved each column of Z."""
        size = abs(self.x_mean) / self.unit + self.spread / 2
        return namespace(size).where(self.spread > 0, terms.rounding() * size, 0)

    def mean_squares(self, terms: Terms) -> tuple[Any, Any]:
        """Of the data's rounding in a row of Z, and of a column's length."""
        of_noise, of_spread = sums(self.data_noise(terms) ** 2, self.spread**2)
        return of_noise / self.count, of_spread / self.Z.shape[1]

    def judge_rank(self, singular: Any, mean_squares: tuple[Any, Any], terms: Terms) -> "RowRank":
        """From the `singular` values of Z with its filling, the largest first."""
        data_noise, column = (namespace(self.Z).sqrt(each) for each in mean_squares)
        our_noise = rounding_noise(self.count, column, largest=singular[0], side=len(self.Z))
        keep = determined(singular, our_noise, data_noise)
        needed = self.count - terms.intercept
        drowned = ~keep[-1] & is_drowned(self.spread, our_noise + data_noise, needed)
        return RowRank(keep, drowned, our_noise)


class RowRank(NamedTuple):
    keep: Any  # the directions that the data determine
    drowned: Any  # whether others were lost only because some columns are in huge units
    noise: Any  # the singular value that our own rounding can make of 0


def row_space(rows: Rows, terms: Terms) -> RowSpace:
    (X, y, weights), xp, count = rows, namespace(rows.X), rows.count()
    if weights is None:
        total, empty = len(X), None
        root = xp.full((len(X), 1), count**-0.5, X.dtype)
    else:
        total, counted = weights.sum(), weights[:, None] > 0
        share, empty = weights[:, None] / total, (~counted).astype(X.dtype)
        root = xp.where(counted, xp.sqrt(xp.where(counted, share, 1)), 0)  # no NaN derivative at 0
    (X, x_mean), (y, y_mean) = (_centre(a, weights, terms.intercept) for a in (X, y))

    X, ridge = root * X, terms.ridge / total
    largest = abs(without_derivatives(X)).max(0)
    unit = doubled.power_of_two(xp.maximum(largest.max(), xp.sqrt(without_derivatives(ridge))))
    gain = 1 / unit
    spread, ridge = largest * gain * count**0.5, ridge * gain * gain
    return RowSpace(
        Z=X * gain,
        target=root * y,
        ridge=ridge,
        unit=unit,
        x_mean=x_mean,
        y_mean=y_mean,
        total=total,
        count=count,
        root=root,
        level=root * float(terms.intercept),
        empty=empty,
        spread=spread,
    )


def with_weight(rows: Rows) -> Rows:
    """Wide rows, among them all that have weight."""
    if rows.weights is None:
        return rows
    xp = namespace(rows.X)
    if not rows.wide:
        index = _first_true(rows.weights > 0, rows.X.shape[1])
        rows = rows.take(xp.maximum(index, 0))
        rows = rows._replace(weights=xp.where(index < 0, 0, rows.weights))
    return rows.with_zero_weights_held()


def _first_true(flags: Any, count: int) -> Any:
    """Their indexes, and -1 for any that are lacking."""
    if namespace(flags) is np:
        return np.r_[np.flatnonzero(flags), np.full(count, -1)][:count]
    places = jnp.arange(len(flags))

    def find(last: Any, _: None) -> tuple[Any, Any]:
        found = places.min(where=flags & (places > last), initial=len(flags))
        return found, jnp.where(found < len(flags), found, -1)

    # One at a time, since a sort would gather sharded rows on each device.
    return jax.lax.scan(find, places[0] - 1, length=count)[1]


def _centre(values: Any, weights: Any, intercept: bool) -> tuple[Any, Any]:
    """By way of one of the rows, so that a constant column becomes exactly 0."""
    if not intercept:
        return values, namespace(values).zeros_like(values[0])
    origin = without_derivatives(values)[0 if weights is None else weights.argmax()]
    moved = values - origin
    offset = moved.mean(0) if weights is None else weights / weights.sum() @ moved
    return moved - offset, origin + offset
