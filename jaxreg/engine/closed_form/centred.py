"""The data centred and weighted, but in their own units: the first step for wide data and paths.

On one scale for all columns, a ridge is a multiple of the identity, and the shortest solution is
the shortest in the data's units.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.engine.closed_form.rank import (
    Directions,
    determined_directions,
    keep_regularised_directions,
)
from jaxreg.engine.closed_form.standardise import Moments, moments_alone
from jaxreg.engine.inputs.data import Data
from jaxreg.engine.numerics.backend import namespace, sums
from jaxreg.engine.numerics.doubled import power_of_two
from jaxreg.engine.numerics.matrices import diagonal_matrix
from jaxreg.engine.numerics.shapes import Matrix, Number, PerColumn, PerRow, Slopes, Targets, Vector
from jaxreg.loss import Params


class Centred(NamedTuple):
    """The problem `|target - Z @ slopes|**2 + ridge * |slopes|**2`, with `coef = slopes / unit`.

    `Z @ Z.T` is singular by construction: centred rows sum to 0, and a row without weight is 0. No
    solution has a part in those directions, so extra columns, the `filling`, make it invertible.
    """

    Z: Matrix  # (n, d)
    target: Targets
    root_share: PerRow  # the root of each row's share of the weight
    unit: Number
    moments: Moments
    count: Number  # of the rows that have weight
    filling_eigenvalue: Number  # the mean of the others, so it adds nothing to the condition number
    noise_eigenvalue: Number  # the most that the data's rounding adds to one of those
    optimistic: bool  # as in `Data`

    @property
    def ridge(self) -> Number:
        return (self.moments.ridge_std / self.unit) ** 2

    @property
    def column_sizes(self) -> PerColumn:
        return self.moments.x_std / self.unit

    @property
    def ones(self) -> Matrix:
        """(n, 1): the intercept's column, weighted. Its length is 1, or 0 if there is none."""
        return self.moments.has_intercept * self.root_share[:, None]

    def filling(self) -> Matrix:
        """(n, 1 + n): the intercept's column, and one for each row without weight."""
        empty = diagonal_matrix((self.root_share == 0).astype(self.Z.dtype))
        return self.filling_eigenvalue**0.5 * namespace(empty).concat([self.ones, empty], axis=1)

    def filling_times(self, v: Targets) -> Targets:
        """`filling @ filling.T @ v`."""
        of_empty_rows = namespace(v).where(self.root_share[:, None] == 0, v, 0)
        return self.filling_eigenvalue * (self.ones * (self.ones * v).sum(0) + of_empty_rows)

    def row_products(self) -> Matrix:
        """(n, n): `Z @ Z.T + filling @ filling.T`."""
        empty = diagonal_matrix((self.root_share == 0).astype(self.Z.dtype))
        return self.Z @ self.Z.T + self.filling_eigenvalue * (self.ones * self.ones.T + empty)

    def directions(self, A: Matrix) -> Directions:
        """Those that the data determine in A, which is Z or a rotation of it, then any filling."""
        xp, filled = namespace(A), A.shape[1] - self.Z.shape[1]
        of_filling = xp.full(filled, self.filling_eigenvalue**-0.5)
        standardised = A * xp.concat([self.moments.x_inverse_scale * self.unit, of_filling])
        # Under a ridge the data's own rounding is fitted like the rest of them, and does no harm.
        noise = xp.pad(xp.where(self.moments.ridge_std > 0, 0, self.moments.noise), (0, filled))
        found = determined_directions(standardised, noise, self.count, by_qr=False)
        return keep_regularised_directions(found, self.moments.penalty, self.column_sizes > 0)

    def params(self, slopes: Slopes) -> Params:
        return self.moments.units.with_intercept(slopes / self.unit)


def centre(data: Data) -> Centred:
    moments, d, (X, y, _) = moments_alone(data), len(data.precision), data.rows
    xp, mean, remainder = namespace(X), moments.mean, moments.mean_remainder
    root_share = xp.sqrt(data.rows.all_weights() / moments.total)
    unit = power_of_two(xp.maximum(moments.x_std.max(), moments.ridge_std))
    unless_constant = xp.where(moments.x_inverse_scale == 0, 0, 1 / unit)
    Z = (X - mean[:d] - remainder[:d]) * root_share[:, None] * unless_constant
    target = (y - mean[d:] - remainder[d:]) * root_share[:, None]

    count, ridge = data.rows.count(), (moments.ridge_std / unit) ** 2
    trace, noise = sums((moments.x_std / unit) ** 2, (moments.rounding * unless_constant) ** 2)
    mean_eigenvalue = trace / xp.maximum(count, 1) + ridge
    return Centred(
        Z=Z,
        target=target,
        root_share=root_share,
        unit=unit,
        moments=moments,
        count=count,
        filling_eigenvalue=xp.where(mean_eigenvalue > 0, mean_eigenvalue, 1),
        noise_eigenvalue=noise,
        optimistic=data.optimistic,
    )


def rows_with_weight(data: Data) -> tuple[Data, Vector | None]:
    """Wide data that hold all of a few rows with weight, and where each was: -1 for a spare one."""
    if data.is_wide:
        return data, None
    xp, rows = namespace(data.rows.X), data.rows
    index = _first_true(rows.weights > 0, count=rows.X.shape[1])
    rows = rows.take(xp.maximum(index, 0))
    return data._replace(rows=rows._replace(weights=xp.where(index < 0, 0, rows.weights))), index


def _first_true(flags: PerRow, count: int) -> Vector:
    if namespace(flags) is np:
        return np.r_[np.flatnonzero(flags), np.full(count, -1)][:count]
    places = jnp.arange(len(flags))

    def find(last: Number, _: None) -> tuple[Any, Any]:
        found = places.min(where=flags & (places > last), initial=len(flags))
        return found, jnp.where(found < len(flags), found, -1)

    # One at a time, since a sort would gather sharded rows on each device.
    return jax.lax.scan(find, places[0] - 1, length=count)[1]
