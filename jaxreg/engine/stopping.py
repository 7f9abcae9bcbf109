"""When a run ends, and with what status. Every test is of the gradient on all the data."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.arrays import Scalar
from jaxreg.engine import distance
from jaxreg.engine.inputs import as_number
from jaxreg.engine.objective import Objective
from jaxreg.engine.problem import Problem, in_columns
from jaxreg.engine.solution import Status
from jaxreg.errors import JaxregError
from jaxreg.linalg.frame import length
from jaxreg.tracing import any_member, is_traced

RUNNING = -1  # a status that no finished run has
NOT_MEASURED = -1  # a length that no gradient has
BLOW_UP = 1e6  # times the first gradient; no convergent run overshoots by so much
FULL_BATCH_RTOL = 1e-10
MINIBATCH_RTOL = 1e-4
GRADIENT_ROUNDING = 4  # times eps times the gradient at zero: about the shortest that is reached
MAX_PASSES = 2**31 - 2  # the count is an int32, and a run this long would take hours


class Watch(NamedTuple):
    """What a stop remembers of the gradient's length."""

    now: Array
    at_zero: Array
    rounding: Array  # about what is left of it at the optimum, if that is near zero
    at_start: Array  # or at zero, if that is larger
    at_last_check: Array  # when the distance to the optimum was last measured
    window_peak: Array
    last_window_peak: Array
    window_end: Array


class Run(NamedTuple):
    """A descent between two passes over the data."""

    params: Array
    state: Any  # the rule's own
    passes: Array
    status: Array
    watch: Watch
    visited: Array | None = None  # the iterate after each step of the last pass, if it is wanted

    @property
    def running(self) -> Array:
        return self.status == RUNNING


def first_run(problem: Problem, params: Array, state: Any, *, from_zero: bool) -> Run:
    zero, count = jnp.zeros((), params.dtype), jnp.zeros((), np.int32)
    # From zero, the first pass measures that gradient anyway.
    at_zero = zero + NOT_MEASURED
    if not from_zero:
        at_zero = length(jax.grad(problem.objective)(jnp.zeros_like(params)))
    loss = Objective(problem, problem.rows)
    curvature = loss.smallest_curvature(params).min()
    watch = Watch(
        now=zero,
        at_zero=at_zero,
        rounding=GRADIENT_ROUNDING * np.finfo(zero.dtype).eps * curvature * loss.radius(),
        at_start=zero,
        at_last_check=zero + np.finfo(zero.dtype).max,
        window_peak=zero,
        last_window_peak=zero + np.finfo(zero.dtype).max,
        window_end=count,
    )
    return Run(params, state, passes=count, status=count + RUNNING, watch=watch)


class SmallGradient(NamedTuple):
    """The gradient's length is under `atol`, or under `rtol` times its length at zero."""

    atol: Scalar
    rtol: Scalar

    def arrived(self, problem: Problem, run: Run, gradient: Array) -> tuple[Array, Watch]:
        watch = run.watch
        tolerance = jnp.maximum(self.atol, self.rtol * watch.at_zero)
        return (watch.now <= tolerance) & (self.atol + self.rtol > 0), watch


class NearOptimum(NamedTuple):
    """The gradient is under `atol`; or it is as short as it gets, and the optimum is near.

    As short as it gets is `rtol` times its length at zero, or where rounding stalls it: its peak
    over a window of passes is no lower than over the window before. A short gradient can also
    mean a flat valley or one huge row, so the distance that remains is then measured.
    """

    atol: Scalar
    rtol: float

    def arrived(self, problem: Problem, run: Run, gradient: Array) -> tuple[Array, Watch]:
        watch, eps = run.watch, float(np.finfo(gradient.dtype).eps)
        reachable = jnp.maximum(self.rtol, GRADIENT_ROUNDING * eps) * watch.at_zero
        short = watch.now <= jnp.maximum(reachable, watch.rounding)
        peak = jnp.maximum(watch.window_peak, watch.now)
        window_over = run.passes >= watch.window_end
        stalled = window_over & (peak >= watch.last_window_peak)
        # Measuring costs a few passes, so after a miss it waits for the gradient to halve.
        check = stalled | (short & (watch.now < watch.at_last_check / 2))

        def near() -> Array:
            theta = in_columns(run.params)
            return distance.is_near(problem, theta, gradient, self.rtol, short_gradient=short)

        watch = watch._replace(
            at_last_check=jnp.where(check & short, watch.now, watch.at_last_check),
            window_peak=jnp.where(window_over, 0, peak),
            last_window_peak=jnp.where(window_over, peak, watch.last_window_peak),
            window_end=jnp.where(window_over, _next_window_end(run.passes), watch.window_end),
        )
        return (watch.now < self.atol) | _only_if(check & run.running, near), watch


def _next_window_end(passes: Array) -> Array:
    """Windows grow with the run, so that each outlasts the swings of a slow descent."""
    return passes + 10 + passes // 4


class SmallExcess(NamedTuple):
    """For minibatches, whose gradient stays noisy: the objective is within `rtol` of its least."""

    rtol: Scalar

    def arrived(self, problem: Problem, run: Run, gradient: Array) -> tuple[Array, Watch]:
        flat = run.watch.now <= jnp.sqrt(self.rtol) * run.watch.at_zero
        theta = in_columns(run.params)
        close = distance.has_small_excess(problem, theta, gradient, self.rtol, flat=flat)
        return close & (self.rtol > 0), run.watch


def _only_if(wanted: Array, test: Callable[[], Array]) -> Array:
    return wanted & jax.lax.cond(any_member(wanted), test, lambda: jnp.zeros((), bool))


class Stop(NamedTuple):
    test: SmallGradient | NearOptimum | SmallExcess
    max_passes: np.int32  # a NumPy number is traced, so a new limit compiles nothing

    def judge(self, problem: Problem, run: Run, gradient: Array) -> Run:
        """Give `run` the status that its `gradient` calls for. One that has ended keeps its own."""
        gradient = in_columns(jax.lax.stop_gradient(gradient))
        now, first, watch = length(gradient), run.passes == 0, run.watch
        at_zero = jnp.where(watch.at_zero == NOT_MEASURED, now, watch.at_zero)
        at_start = jnp.where(first, jnp.maximum(now, at_zero), watch.at_start)
        run = run._replace(watch=watch._replace(now=now, at_zero=at_zero, at_start=at_start))
        arrived, watch = self.test.arrived(problem, run, gradient)

        finite = jnp.isfinite(now) & jnp.isfinite(at_start) & jnp.isfinite(run.params).all()
        status = jnp.where(run.passes >= self.max_passes, Status.MAX_STEPS.value, RUNNING)
        status = jnp.where(
            (now > BLOW_UP * at_start) & (at_start > 0), Status.DIVERGED.value, status
        )
        status = jnp.where(arrived, Status.CONVERGED.value, status)
        broken = jnp.where(first, Status.NON_FINITE.value, Status.DIVERGED.value)
        status = jnp.where(finite, status, broken).astype(np.int32)
        return run._replace(status=jnp.where(run.running, status, run.status), watch=watch)


def choose_stop(
    *, atol: Scalar, rtol: Scalar | None, default_rtol: float, max_passes: int, minibatches: bool
) -> Stop:
    atol = as_number("atol", atol)
    rtol = None if rtol is None else as_number("rtol", rtol)
    limit = np.int32(min(max_passes, MAX_PASSES))
    if minibatches:
        if not is_traced(atol) and atol:
            raise JaxregError("atol applies to the full batch; with batch_size, set rtol")
        return Stop(SmallExcess(MINIBATCH_RTOL if rtol is None else rtol), limit)
    if rtol is None:
        return Stop(NearOptimum(atol, default_rtol), limit)
    return Stop(SmallGradient(atol, rtol), limit)
