"""The passes over the data that come before a descent's first step."""

import math

import jax
import numpy as np

from jaxreg.engine.closed_form.factor import Factor, factorise
from jaxreg.engine.closed_form.standardise import Moments, moments_alone, standardise
from jaxreg.engine.descent.curvature import MAX_FACTORED
from jaxreg.engine.descent.problem import Problem
from jaxreg.engine.descent.robust import RobustScale, robust_scale, with_inlier_moments
from jaxreg.engine.inputs.call import Call
from jaxreg.engine.inputs.data import Data
from jaxreg.engine.numerics.backend import length, namespace, reciprocal
from jaxreg.engine.numerics.blocks import Rows, aligned_difference, is_aligned
from jaxreg.engine.numerics.shapes import Flag, Number
from jaxreg.engine.numerics.tracing import to_numpy, without_derivatives
from jaxreg.loss import Loss, rss

# Up to each number of cells, rows are padded to one of this many sizes for each factor of 4.
PADDING = {2**15: 1, 2**18: 2, 2**20: 8}
FEWEST_ROWS = 64


def set_up(
    call: Call,
    *,
    loss: Loss,
    scale: bool,
    shortest: bool,
    padded: bool = False,
    measures_distance: bool = False,
) -> Problem:
    """`shortest` says that, of many solutions, the run is to reach the shortest in own units."""
    data, robust = call.data, measures_distance or loss is not rss
    shortest = shortest and not has_a_short_side(data)
    problem = Problem(
        data, loss, bool(scale), *call.jit_unless_numpy(_summarise)(data, shortest, robust)
    )
    if loss is not rss:
        arguments = without_derivatives((problem.robust, loss, data.rows, problem.moments))
        problem = problem._replace(robust=call.jit(_for_another_loss)(*arguments))
    if problem.centres_on_the_way and not data.transformed:  # so that only one way is compiled
        in_blocks = jax.device_get(problem.moments).has_large_offsets
        problem = problem._replace(centres_in_blocks=bool(in_blocks))
    return _from_numpy(problem, padded) if call.on_host else problem


@np.errstate(all="ignore")  # the solver reports what is not finite
def _from_numpy(problem: Problem, padded: bool) -> Problem:
    data, problem = problem.data, problem._replace(robust=to_numpy(problem.robust))
    if problem.factor is not None:  # NumPy takes no time over what would take long to compile
        problem = problem._replace(steepest=problem.curvature.steepest_direction())
    if not problem.centres_in_blocks and is_aligned(data.rows.X):
        return problem

    # Copy `X` once, to where each stretch of the run can read it in place.
    centred = problem.standardises_rows
    origin = problem.moments.units.x_mean if centred else 0
    rows = data.rows._replace(X=aligned_difference(data.rows.X, origin))
    data = data._replace(rows=_pad(rows) if padded else rows)
    return problem._replace(data=data, x_is_centred=centred)


def has_a_short_side(data: Data) -> bool:
    """Whether the products of either the rows or the columns are cheap to factor."""
    return min(data.rows.X.shape) <= MAX_FACTORED


def largest_curvature(problem: Problem) -> Number:
    return problem.centred().curvature.largest_eigenvalue()


def _summarise(
    data: Data, shortest: bool, robust: bool
) -> tuple[Moments, Factor | None, RobustScale | None, Flag]:
    data, factor = data.detached(), None
    if len(data.precision) <= MAX_FACTORED:
        factor = factorise(data, standardise(data), shortest=False)
    moments = moments_alone(data) if factor is None else factor.moments

    # With few rows, gradient steps on one scale for all columns stay in the span of the rows,
    # where a ridge's solution is, and the shortest. See `engine/shortest.py` for the other way.
    on_one_scale = data.has_few_rows & (moments.has_ridge | (shortest and data.has_one_ridge))
    xp, d, own = namespace(moments.std), len(data.precision), moments.x_inverse_scale
    unit = 1 if data.has_one_ridge else moments.ridge_std  # in which all ridges are equal
    spread = unit * length(moments.x_std * reciprocal(xp.asarray(unit, own.dtype))) / d**0.5
    common = reciprocal(xp.hypot(spread, moments.ridge_std))
    of_x = xp.where(on_one_scale & (own > 0), common, own)
    inverse_scale = xp.concat([of_x, moments.inverse_scale[d:]])
    # An unscaled run reads only this. It comes from the weights, so that `jit` drops all the rest.
    has_intercept = xp.asarray(data.intercept & (data.rows.count() > 0), own.dtype)
    moments = moments._replace(inverse_scale=inverse_scale, has_intercept=has_intercept)
    return moments, factor, robust_scale(data.rows) if robust else None, on_one_scale


def _for_another_loss(robust: RobustScale, loss: Loss, rows: Rows, moments: Moments) -> RobustScale:
    return with_inlier_moments(robust, loss, rows, moments.units)


def can_pad(call: Call, loss: Loss) -> bool:
    """With rows of weight 0, so that tables of many sizes share a few compiled programs.

    Only `rss` is known to ignore such rows.
    """
    small = call.data.rows.X.shape[1] * call.data.rows.y.size <= max(PADDING)
    return call.on_host and loss is rss and small and not call.data.is_wide


def _pad(rows: Rows) -> Rows:
    n, cells = len(rows.X), rows.X.shape[1] * rows.y.size
    sizes = next(sizes for limit, sizes in PADDING.items() if cells <= limit)
    room = max(FEWEST_ROWS, round(4 ** (math.ceil(math.log2(n) / 2 * sizes) / sizes)))
    padded = rows.take(np.minimum(np.arange(room), n - 1))
    return padded._replace(weights=np.where(np.arange(room) < n, padded.all_weights(), 0))
