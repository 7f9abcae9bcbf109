"""Compare a function's answers with the reference's, step by step, and name the likely slip."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from jaxreg.course.tasks import TASKS, Task
from jaxreg.course.trying import IN_PLACE, Answer, answer_of, cases_of, numbers_of
from jaxreg.errors import WrongAnswerError

RTOL, ATOL = 1e-7, 1e-10
NEARLY = 1e-4
PRACTICE_SEED = 0
SHOWN_ENTRIES = 2  # an argument with more is not printed
SLIPS_OF_ANY_PATH: dict[str, slice | int] = {
    "The start is missing: it is step 0 of the path.": np.s_[1:],
    "It takes one step too few.": np.s_[:-1],
    "It returns after one step. Is the `return` inside the loop?": np.s_[:2],
    "It returns only the last iterate, not the whole path.": np.s_[-1],
}


class Verdict(NamedTuple):
    share: float  # of the cases, those that are right
    fault: str = ""  # of the first that is wrong
    slip: str = ""


def mark(function: Callable) -> None:
    """Print that a function of the homework is right, or raise an error that says where not.

    Args:
        function: The answer, under the name that the notebook gave it.
    """
    name = function.__name__
    if name not in TASKS:
        raise WrongAnswerError(f"No task is called {name}. Keep the name that the function had.")
    answers = [answer_of(TASKS[name], function, c) for c in cases_of(TASKS[name], PRACTICE_SEED)]
    verdict = judge(name, answers, PRACTICE_SEED)
    if verdict.fault:
        raise WrongAnswerError(f"{name} {verdict.fault}\n{verdict.slip}".strip())
    print(f"{name} is right in all {len(answers)} cases.")


def judge(name: str, answers: Sequence[Answer], seed: int) -> Verdict:
    task, expected = TASKS[name], _reference_answers(name, seed)
    is_right = list(map(_agree, answers, expected))
    if all(is_right):
        return Verdict(1.0)
    first, share = is_right.index(False), sum(is_right) / len(expected)
    if isinstance(answer := answers[first], str):
        return Verdict(share, answer)
    arguments = _printed(task, cases_of(task, seed)[first])
    fault = f"is wrong{arguments}. {_first_difference(task, answer, expected[first])}"
    slips = (f"Likely slip: {words}" for words in _slips_that_explain(name, answers, seed))
    unknown = "That is none of the usual slips alone. Check it against the formula, term by term."
    return Verdict(share, fault, next(slips, unknown))


@cache
def _reference_answers(name: str, seed: int, slip: str = "") -> list[np.ndarray]:
    task = TASKS[name]
    reference = partial(task.reference, slip=slip)
    return [numbers_of(task, reference, case) for case in cases_of(task, seed)]


def _agree(found: Answer, expected: np.ndarray) -> bool:
    if isinstance(found, str) or found.shape != expected.shape:
        return False
    return np.allclose(found, expected, rtol=RTOL, atol=ATOL, equal_nan=True)


def _printed(task: Task, case: tuple[Any, ...]) -> str:
    """The arguments that are short enough to read."""
    names = inspect.signature(task.reference).parameters
    short = [
        f"{name}={np.round(value, 5).tolist()}"
        for name, value in zip(names, case)
        if isinstance(value, int | float | np.ndarray) and np.size(value) <= SHOWN_ENTRIES
    ]
    return f" for {', '.join(short)}" if short else ""


def _first_difference(task: Task, found: np.ndarray, expected: np.ndarray) -> str:
    def both(yours: np.ndarray, right: np.ndarray) -> str:
        return f"\n  yours:     {yours}\n  reference: {right}"

    if task.is_path and found.shape[1:] == expected.shape[1:]:
        for step, (yours, right) in enumerate(zip(found, expected)):
            if not _agree(yours, right):
                return f"It first differs at step {step}:{both(yours, right)}"
    if found.shape != expected.shape:
        return f"It gives the shape {found.shape}, and the reference gives {expected.shape}."
    return f"It differs from the reference:{both(found, expected)}"


def _slips_that_explain(name: str, answers: Sequence[Answer], seed: int) -> Iterator[str]:
    """Make each usual slip in the reference, and see if it gives the same numbers in every case."""
    task, expected = TASKS[name], _reference_answers(name, seed)
    for slip, words in task.slips.items():
        if all(map(_agree, answers, _reference_answers(name, seed, slip))):
            yield words
    pairs = [pair for pair in zip(answers, expected) if not isinstance(pair[0], str)]
    yield from _slips_of_a_path(pairs) if task.is_path else ()
    yield from _slips_of_any_answer(pairs)
    if right := sum(map(_agree, answers, expected)):
        yield f"It is right in {right} of the {len(expected)} cases. What sets this one apart?"


def _slips_of_a_path(pairs: list[Any]) -> Iterator[str]:
    for words, part in SLIPS_OF_ANY_PATH.items():
        if all(_agree(path, right[part]) for path, right in pairs):
            yield words
    paths = [(path, right) for path, right in pairs if path.ndim == 2]
    if paths and all(_agree(path[:-1], right) for path, right in paths):
        yield "It takes one step too many."
    if paths and all(_agree(path[1:], right[:-1]) for path, right in paths):
        yield "It records each iterate before the update, and so has the start twice."
    if any(len(path) > 2 and (path[1:] == path[-1]).all() for path, _ in paths):
        yield f"The path holds one array many times. {IN_PLACE}"
    if any(not path[:1].any() for path, _ in paths):
        yield "It starts from zero, and not from the start that it was given."


def _slips_of_any_answer(pairs: list[Any]) -> Iterator[str]:
    if not all(np.isfinite(found).all() for found, _ in pairs):
        yield "Some numbers are not finite. Look for an overflow, or a division by zero."
    if all(found.shape != right.shape for found, right in pairs):
        yield "The shape is never right. Check what is summed, and what is recorded when."
    if any(found.shape != right.shape for found, right in pairs):
        return
    found, right = (np.concatenate([np.ravel(each) for each in side]) for side in zip(*pairs))
    if np.allclose(found, right, rtol=NEARLY, atol=NEARLY):
        yield "It is very close. Take out any tiny constant that was added, or any rounded one."
    if _agree(found, (factor := found @ right / (right @ right)) * right):
        yield f"Every number is {factor:.3g} times the reference's."
