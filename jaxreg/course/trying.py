"""Run a student's function on its cases, and watch that it keeps the rules."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any, TypeAlias

import jax
import numpy as np
from jax.interpreters.ad import JVPTracer

from jaxreg.course import references
from jaxreg.course.tasks import TASKS, Task
from jaxreg.errors import WrongAnswerError

Answer: TypeAlias = np.ndarray | str  # the numbers of one case, or why there are none

IN_PLACE = "`a -= b` changes the array in place, under all its names. `a = a - b` makes a new one."
READY_MADE = {references.__name__: "the marker", "jaxreg.solvers": "a solver", "optax": "optax"}
AUTODIFF = {JVPTracer.__module__: "autodiff"}  # every derivative that JAX takes goes through it


def cases_of(task: Task, seed: int) -> list[tuple[Any, ...]]:
    with jax.enable_x64(True):
        return list(task.cases(np.random.default_rng(seed)))


def numbers_of(task: Task, function: Callable, case: tuple[Any, ...]) -> np.ndarray:
    with jax.enable_x64(True), np.errstate(all="ignore"):
        return np.asarray(task.call(function, *case), float)


def answer_of(task: Task, function: Callable, case: tuple[Any, ...]) -> Answer:
    """An error that the marker has no words for is raised, so that its traceback is seen."""
    forbidden = READY_MADE if task.allows_autodiff else READY_MADE | AUTODIFF
    try:
        with _forbidding(forbidden):
            return numbers_of(task, _sparing_its_arguments(function), case)
    except WrongAnswerError as error:
        return str(error)
    except NotImplementedError:
        return "is still blank."
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):
        return "cannot be traced by JAX. Use jnp in place of np and math, and jnp.where for `if`."


def record(notebook: dict[str, Any], name: str, seed: int, file: str) -> None:
    """Save the answers of a notebook's function, for the grader to judge in its own process."""
    answers = []
    for case in cases_of(TASKS[name], seed):
        try:
            answer = answer_of(TASKS[name], notebook[name], case)
        except Exception as error:  # whatever it is, it costs only this case
            answer = f"raises {error!r:.100}." if name in notebook else "is not defined."
        answers.append(answer if isinstance(answer, str) else answer.tolist())
    Path(file).write_text(json.dumps(answers), "utf-8")


@contextlib.contextmanager
def _forbidding(modules: dict[str, str]) -> Iterator[None]:
    """Python tells a profiler of every call, whatever name the function was imported under."""
    called: set[str] = set()

    def note(frame: FrameType, event: str, _: Any) -> None:
        if event == "call":
            called.add(frame.f_globals.get("__name__", ""))

    profiler = sys.getprofile()
    sys.setprofile(note)
    try:
        yield
    finally:
        sys.setprofile(profiler)
    for module, words in modules.items():
        if any(f"{name}.".startswith(f"{module}.") for name in called):
            raise WrongAnswerError(f"calls {words}, and is to be written by hand.")


def _sparing_its_arguments(function: Callable) -> Callable:
    """`function` on copies of its arrays, which it must leave as they were."""

    def checked(*arguments: Any) -> Any:
        copies = jax.tree.map(lambda a: a.copy() if isinstance(a, np.ndarray) else a, arguments)
        answer = function(*copies)
        if answer is None:
            raise WrongAnswerError("returns nothing.")
        for given, copy in zip(jax.tree.leaves(arguments), jax.tree.leaves(copies)):
            if isinstance(given, np.ndarray) and not np.array_equal(given, copy):
                raise WrongAnswerError(f"changes an array of its caller's. {IN_PLACE}")
        return answer

    return checked
