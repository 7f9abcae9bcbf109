"""When a run ends, and with what status. Every test is of the gradient on all the data."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.engine.descent import distance
from jaxreg.engine.descent.problem import Objective, Problem, in_columns
from jaxreg.engine.descent.rules import CheckedRule
from jaxreg.engine.inputs.checks import as_number
from jaxreg.engine.numerics.backend import epsilon, length
from jaxreg.engine.numerics.shapes import Flag, Number, Theta, Vector
from jaxreg.engine.numerics.tracing import if_wanted, is_traced
from jaxreg.engine.solution import Status
from jaxreg.errors import JaxregError
from jaxreg.loss import rss

Test: TypeAlias = Literal["gradient", "distance", "excess"]
RUNNING = -1  # a status that no finished run has
BLOW_UP = 1e6  # times the first gradient; no convergent run overshoots by so much
FULL_BATCH_RTOL = 1e-10
MINIBATCH_RTOL = 1e-4
GRADIENT_ROUNDINGS = 4  # of the gradient at zero: about the shortest that is reached
SHORTEST_WINDOW = 8  # passes
WINDOWS_IN_A_DOUBLING = 4  # of the passes, so that each outlasts the swings of a slow descent
MAX_PASSES = 2**31 - 2  # the count is an int32, and a run this long would take hours


class GradientNorms(NamedTuple):
    """What a stop remembers of the gradient's length."""

    now: Number
    at_zero: Number  # None, if the run starts there
    at_start: Number
    usual: Number  # for the problem's size: that at zero measures nothing if zero is the optimum
    of_collinear: Number  # what the data's rounding leaves along collinear columns
    peaks: Vector  # (2,): in this window of passes so far, and in the window before

    @property
    def reference(self) -> Number:
        """What `rtol` is a fraction of."""
        return self.at_start if self.at_zero is None else self.at_zero

    @property
    def floor(self) -> Number:
        """About what rounding leaves of it at the optimum."""
        size = jnp.maximum(self.reference, self.usual)
        return jnp.maximum(GRADIENT_ROUNDINGS * epsilon(size) * size, self.of_collinear)

    @property
    def has_blown_up(self) -> Flag:
        size = jnp.maximum(self.at_start, jnp.maximum(self.reference, self.usual))
        return (self.now > BLOW_UP * size) & (size > 0)


class Run(NamedTuple):
    """A descent between two passes over the data."""

    theta: Theta
    state: Any  # the rule's own
    passes: Number
    status: Number
    norms: GradientNorms
    last_search: Number  # the pass after which the distance to the optimum was last measured
    visited: Any = None  # the iterate after each step of the last pass, if it is wanted

    @property
    def running(self) -> Flag:
        return self.status == RUNNING


def first_run(loss: Objective, theta: Theta, state: Any, *, test: Test, from_zero: bool) -> Run:
    """The first turn of the loop fills in the gradient at the start."""
    problem, nothing = loss.problem, jnp.zeros((), theta.dtype)
    minds_collinear = test == "distance" and problem.loss is rss
    norms = GradientNorms(
        now=nothing,
        at_zero=None if from_zero else length(jax.grad(loss)(jnp.zeros_like(theta))),
        at_start=nothing,
        usual=loss.smallest_curvature(theta).min() * loss.radius() if problem.scaled else nothing,
        of_collinear=_along_collinear_columns(problem) if minds_collinear else nothing,
        peaks=jnp.array([0, np.finfo(theta.dtype).max], theta.dtype),
    )
    zero = jnp.zeros((), np.int32)
    return Run(theta, state, passes=zero, status=zero + RUNNING, norms=norms, last_search=zero - 1)


def _along_collinear_columns(problem: Problem) -> Number:
    """The gradient that the data's rounding leaves there, which no rule should go on to fit."""
    roundings = length(problem.moments.noise) / epsilon(problem.moments.std)
    of_one_column = problem.gradient_rounding(problem.moments.units.y_scale).max()
    left = roundings * of_one_column / len(problem.data.rows.X) ** 0.5
    return jnp.where(problem.curvature.may_be_singular(), left, 0)


class Stop(NamedTuple):
    """A run has arrived, by each `test`, when:

    gradient   its length is under `atol`, or under `rtol` times its length at zero.
    distance   it is under `atol`; or it is as short as it gets, and the optimum is near. A short
               gradient alone can also mean a flat valley, or one huge row.
    excess     the objective is within `rtol` of its least. This is for minibatches, whose gradient
               stays noisy.
    """

    test: Test
    atol: Number
    rtol: Number
    max_passes: np.int32  # a NumPy number is traced, so a new limit compiles nothing
    gets_estimates: bool  # of the gradient. They save a pass, but only the true one can end a run.

    def judge(self, problem: Problem, run: Run, gradient: Theta) -> Run:
        """Give `run` the status that its `gradient` calls for. One that has ended keeps its own."""
        now, is_last = length(gradient), run.passes >= self.max_passes
        at_start = jnp.where(run.passes == 0, now, run.norms.at_start)
        run = run._replace(norms=run.norms._replace(now=now, at_start=at_start))
        if self.test == "gradient":
            tolerance = jnp.maximum(self.atol, self.rtol * run.norms.reference)
            arrived = self._is_under(tolerance, problem, run) & (self.atol + self.rtol > 0)
        elif self.test == "excess":
            due = self.rtol > 0
            arrived, run = self._measure(distance.has_small_excess, due, problem, run, gradient)
        else:
            stalled, norms = _has_stalled(run.norms, run.passes)
            due = stalled | (now <= jnp.maximum(self.rtol * norms.reference, norms.floor))
            run = run._replace(norms=norms)
            arrived, run = self._measure(distance.is_near, due, problem, run, gradient)
            arrived |= self._is_under(self.atol, problem, run) & (self.atol > 0)

        status = jnp.where(is_last, Status.MAX_STEPS.value, RUNNING)
        status = jnp.where(run.norms.has_blown_up, Status.DIVERGED.value, status)
        status = jnp.where(arrived, Status.CONVERGED.value, status)
        broken = jnp.where(run.passes == 0, Status.NON_FINITE.value, Status.DIVERGED.value)
        status = jnp.where(jnp.isfinite(now), status, broken).astype(np.int32)
        return run._replace(status=jnp.where(run.running, status, run.status))

    def _is_under(self, tolerance: Number, problem: Problem, run: Run) -> Flag:
        seems_so = run.norms.now <= tolerance
        if not self.gets_estimates:
            return seems_so
        gradient_of = jax.grad(problem.objective)
        return if_wanted(seems_so, lambda: length(gradient_of(run.theta)) <= tolerance)

    def _measure(
        self, is_near: Callable[..., Flag], due: Flag, problem: Problem, run: Run, gradient: Theta
    ) -> tuple[Flag, Run]:
        """Ask a test of `distance.py`, if that is `due` and the run can afford it."""

        def ask() -> Flag:
            true = jax.grad(problem.objective)(run.theta) if self.gets_estimates else gradient
            return is_near(problem, in_columns(run.theta), in_columns(true), self.rtol, run.passes)

        affordable = problem.curvature.affords_a_search(run.passes, run.last_search)
        wanted = due & run.running & (affordable | (run.passes >= self.max_passes))
        last_search = jnp.where(wanted, run.passes, run.last_search)
        return if_wanted(wanted, ask), run._replace(last_search=last_search)


def _has_stalled(norms: GradientNorms, passes: Number) -> tuple[Flag, GradientNorms]:
    """Whether the gradient's peak over a window of passes is no lower than over the one before."""
    leading_zeros = jax.lax.clz(jnp.maximum(passes, 1))  # of an int32
    power_of_two = 1 << (31 - leading_zeros)  # the one at or below `passes`
    window = jnp.maximum(power_of_two // WINDOWS_IN_A_DOUBLING, SHORTEST_WINDOW)
    window_is_over = passes % window == 0
    peak, last_peak = jnp.maximum(norms.peaks[0], norms.now), norms.peaks[1]
    peaks = jnp.where(window_is_over, jnp.array([0, peak]), jnp.array([peak, last_peak]))
    return window_is_over & (peak >= last_peak), norms._replace(peaks=peaks)


def choose_stop(
    rule: CheckedRule, *, atol: Number, rtol: Number, max_passes: int, minibatches: bool
) -> Stop:
    atol = as_number("atol", atol)
    if minibatches and is_traced(atol):
        atol = jnp.where(atol == 0, atol, np.nan)  # which is reported as invalid
    elif minibatches and atol:
        raise JaxregError("atol applies to the full batch; with batch_size, set rtol")
    default = MINIBATCH_RTOL if minibatches else getattr(rule.rule, "default_rtol", FULL_BATCH_RTOL)
    tolerance = as_number("rtol", default if rtol is None else rtol)
    test: Test = "excess" if minibatches else "distance" if rtol is None else "gradient"
    if not is_traced(tolerance) and not tolerance:  # so that nothing is prepared for a distance
        test = "gradient"
    return Stop(
        test=test,
        atol=atol,
        rtol=tolerance,
        max_passes=np.int32(min(max_passes, MAX_PASSES)),
        gets_estimates=rule.tracks_gradient,
    )
