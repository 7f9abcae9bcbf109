"""When a run ends, and with what status. Every test is of the gradient on all the data."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.arrays import Scalar
from jaxreg.engine.descent import distance
from jaxreg.engine.descent.objective import Objective
from jaxreg.engine.descent.problem import Problem, in_columns
from jaxreg.engine.inputs.checks import as_number
from jaxreg.engine.numerics.frame import length
from jaxreg.engine.numerics.tracing import if_wanted, is_traced
from jaxreg.engine.solution import Status
from jaxreg.errors import JaxregError
from jaxreg.loss import rss

RUNNING = -1  # a status that no finished run has
BLOW_UP = 1e6  # times the first gradient; no convergent run overshoots by so much
FULL_BATCH_RTOL = 1e-10
MINIBATCH_RTOL = 1e-4
GRADIENT_ROUNDING = 4  # times eps times the gradient at zero: about the shortest that is reached
MIN_WINDOW = 2**3  # passes
MAX_PASSES = 2**31 - 2  # the count is an int32, and a run this long would take hours


class Watch(NamedTuple):
    """What a stop remembers of the gradient's length."""

    now: Array
    at_zero: Array
    at_start: Array  # or its usual length, if that is larger
    rounding: Array  # about what rounding leaves of it at the optimum
    peaks: Array  # in this window of passes so far, and in the window before
    last_search: Array  # the pass after which the distance to the optimum was last measured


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


def first_run(loss: Objective, params: Array, state: Any) -> Run:
    now = length(jax.grad(loss)(params))
    at_zero = length(jax.grad(loss)(jnp.zeros_like(params)))
    # The gradient at zero is no measure of anything if zero is itself the optimum.
    usual = jnp.maximum(at_zero, loss.smallest_curvature(params).min() * loss.radius())
    rounding = GRADIENT_ROUNDING * np.finfo(params.dtype).eps * usual
    count = jnp.zeros((), np.int32)
    watch = Watch(
        now=now,
        at_zero=at_zero,
        at_start=jnp.maximum(now, usual),
        rounding=jnp.maximum(rounding, _along_collinear_columns(loss.problem)),
        peaks=jnp.array([0, np.finfo(params.dtype).max], params.dtype),
        last_search=count - 1,
    )
    return Run(params, state, passes=count, status=count + RUNNING, watch=watch)


def _along_collinear_columns(problem: Problem) -> Array:
    """The gradient that the data's rounding leaves there, which no rule should go on to fit."""
    if problem.loss is not rss:  # its slopes are not those of its residuals
        return jnp.zeros_like(problem.loss_unit)
    roundings = length(problem.survey.noise) / np.finfo(problem.y.dtype).eps
    of_one_column = problem.gradient_rounding(problem.y_scale()).max()
    return problem.hessian.may_be_singular() * roundings * of_one_column / len(problem.y) ** 0.5


class Gradient(NamedTuple):
    """On all the data. A rule's estimate saves a pass, but only the true one can end a run."""

    problem: Problem
    run: Run
    value: Array
    is_estimate: bool
    may_search: Any  # for the distance to the optimum

    def exact(self) -> Array:
        return jax.grad(self.problem.objective)(self.run.params) if self.is_estimate else self.value

    def is_short(self, test: Callable[[Array], Array]) -> Array:
        """Apply `test` to its length."""
        short = test(self.run.watch.now)
        if not self.is_estimate:
            return short
        return if_wanted(short, lambda: test(length(self.exact())))

    def search(self, wanted: Any, is_near: Callable[[Array, Array], Array]) -> tuple[Array, Watch]:
        """`is_near(theta, gradient)`, if it is `wanted` and the run can afford it."""
        run, wanted = self.run, wanted & self.may_search
        near = if_wanted(wanted, lambda: is_near(in_columns(run.params), in_columns(self.exact())))
        last_search = jnp.where(wanted, run.passes, run.watch.last_search)
        return near, run.watch._replace(last_search=last_search)


class SmallGradient(NamedTuple):
    """The gradient's length is under `atol`, or under `rtol` times its length at zero."""

    atol: Scalar
    rtol: Scalar

    def arrived(self, gradient: Gradient) -> tuple[Array, Watch]:
        watch = gradient.run.watch
        tolerance = jnp.maximum(self.atol, self.rtol * watch.at_zero)
        is_set = self.atol + self.rtol > 0
        return gradient.is_short(lambda now: (now <= tolerance) & is_set), watch


class NearOptimum(NamedTuple):
    """The gradient is under `atol`; or it is as short as it gets, and the optimum is near.

    As short as it gets is `rtol` times its length at zero, or where rounding stalls it: its peak
    over a window of passes is no lower than over the window before. A short gradient can also
    mean a flat valley or one huge row, so the distance that remains is then measured.
    """

    atol: Scalar
    rtol: float

    def arrived(self, gradient: Gradient) -> tuple[Array, Watch]:
        problem, run, watch = gradient.problem, gradient.run, gradient.run.watch
        short = watch.now <= jnp.maximum(self.rtol * watch.at_zero, watch.rounding)
        peak, last_peak = jnp.maximum(watch.peaks[0], watch.now), watch.peaks[1]
        window_over = _ends_a_window(run.passes)
        stalled = window_over & (peak >= last_peak)
        peaks = jnp.where(window_over, jnp.array([0, peak]), jnp.array([peak, last_peak]))

        def is_near(theta: Array, gradient: Array) -> Array:
            return distance.is_near(problem, theta, gradient, self.rtol, run.passes)

        near, watch = gradient.search((short | stalled) & run.running, is_near)
        return near | gradient.is_short(lambda now: now < self.atol), watch._replace(peaks=peaks)


def _ends_a_window(passes: Array) -> Array:
    """Four windows lie between powers of two, so each outlasts the swings of a slow descent."""
    power_of_two = 2**30 >> (jax.lax.clz(passes) - 1)
    return passes & (jnp.maximum(power_of_two >> 2, MIN_WINDOW) - 1) == 0


class SmallExcess(NamedTuple):
    """For minibatches, whose gradient stays noisy: the objective is within `rtol` of its least."""

    rtol: Scalar

    def arrived(self, gradient: Gradient) -> tuple[Array, Watch]:
        problem, run = gradient.problem, gradient.run

        def is_close(theta: Array, gradient: Array) -> Array:
            return problem.has_small_excess(theta, gradient, self.rtol, run.passes)

        return gradient.search((self.rtol > 0) & run.running, is_close)


class Stop(NamedTuple):
    test: SmallGradient | NearOptimum | SmallExcess
    max_passes: np.int32  # a NumPy number is traced, so a new limit compiles nothing
    gets_estimates: bool  # of the gradient, from a rule that tracks it

    def judge(self, problem: Problem, run: Run, gradient: Array) -> Run:
        """Give `run` the status that its `gradient` calls for. One that has ended keeps its own."""
        at_start = run.watch.at_start
        unit = jnp.where(at_start > 0, at_start, 1)  # in which no square overflows
        now = unit * jnp.linalg.norm(gradient / unit)
        run = run._replace(watch=run.watch._replace(now=now))
        is_last = run.passes >= self.max_passes
        may_search = is_last | problem.hessian.affords_a_search(run.passes, run.watch.last_search)
        evidence = Gradient(problem, run, gradient, self.gets_estimates, may_search)
        arrived, watch = self.test.arrived(evidence)

        blown_up = (now > BLOW_UP * at_start) & (at_start > 0)
        status = jnp.where(is_last, Status.MAX_STEPS.value, RUNNING)
        status = jnp.where(blown_up, Status.DIVERGED.value, status)
        status = jnp.where(arrived, Status.CONVERGED.value, status)
        broken = jnp.where(run.passes == 0, Status.NON_FINITE.value, Status.DIVERGED.value)
        status = jnp.where(jnp.isfinite(now), status, broken).astype(np.int32)
        return run._replace(status=jnp.where(run.running, status, run.status), watch=watch)


def choose_stop(
    *,
    atol: Scalar,
    rtol: Scalar | None,
    default_rtol: float,
    max_passes: int,
    minibatches: bool,
    estimates: bool,
) -> Stop:
    atol = as_number("atol", atol)
    rtol = None if rtol is None else as_number("rtol", rtol)
    limit = np.int32(min(max_passes, MAX_PASSES))
    if minibatches:
        if not is_traced(atol) and atol:
            raise JaxregError("atol applies to the full batch; with batch_size, set rtol")
        return Stop(
            SmallExcess(MINIBATCH_RTOL if rtol is None else rtol), limit, gets_estimates=estimates
        )
    if rtol is None:
        return Stop(NearOptimum(atol, default_rtol), limit, gets_estimates=estimates)
    return Stop(SmallGradient(atol, rtol), limit, gets_estimates=estimates)
