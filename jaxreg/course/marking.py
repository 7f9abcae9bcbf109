"""Mark a function: compare it with the reference step by step, and name the likely slip."""

from functools import partial

import jax
import numpy as np

from marking.tasks import TASKS, MisshapenError

RTOL, ATOL = 1e-7, 1e-12
IN_PLACE = "`a -= b` changes the array in place, under all its names. `a = a - b` makes a new one."


class WrongAnswerError(AssertionError):
    def _render_traceback_(self):
        """A notebook shows the message alone, with none of this file."""
        return [f"Not yet. {self}"]


def mark(function):
    """Print that `function` is right, or raise an error that says where it first goes wrong."""
    name = function.__name__
    if name not in TASKS:
        raise WrongAnswerError(f"No task is called {name}. Keep the name that the function had.")
    task = TASKS[name]
    expected = _answer(task, task.reference)
    try:
        found = _answer(task, function)
    except NotImplementedError:
        raise WrongAnswerError(f"{name} is still blank.") from None
    except MisshapenError as error:
        raise WrongAnswerError(f"{name} {error}") from None
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):
        raise WrongAnswerError(
            f"JAX cannot trace {name}. Use jnp in place of np and math, and jnp.where for `if`."
        ) from None

    if not _agree(found, expected):
        where = _first_difference(task, found, expected)
        raise WrongAnswerError(f"{name} {where}\n{_likely_slip(task, found, expected)}")
    if task.is_loss:
        _check_derivative(task, function)
    print(f"{name} is right at all {len(expected)} {task.unit}s checked.")


def _check_derivative(task, function):
    if not np.isfinite(_answer(task, jax.vmap(jax.grad(function)))).all():
        raise WrongAnswerError(
            f"{function.__name__} has the right values, but jax.grad of it is not finite. "
            "Both branches of a jnp.where are differentiated, so neither may overflow."
        )


def _watched(function):
    """`function` on copies of its arrays, which it must leave as they were."""

    def checked(*arguments):
        copies = [a.copy() if isinstance(a, np.ndarray) else a for a in arguments]
        answer = function(*copies)
        if answer is None:
            raise WrongAnswerError(f"{function.__name__} returns nothing.")
        for given, copy in zip(arguments, copies):
            if isinstance(given, np.ndarray) and not np.array_equal(given, copy):
                raise WrongAnswerError(
                    f"{function.__name__} changes an array of its caller's. {IN_PLACE}"
                )
        return answer

    return checked


def _answer(task, function):
    with jax.enable_x64(True), np.errstate(all="ignore"):
        return np.asarray(task.run(_watched(function)), float)


def _agree(found, expected):
    same_shape = found.shape == expected.shape
    return same_shape and np.allclose(found, expected, rtol=RTOL, atol=ATOL, equal_nan=True)


def _first_difference(task, found, expected):
    if found.ndim == expected.ndim and found.shape[1:] == expected.shape[1:]:
        for index, (yours, right) in enumerate(zip(found, expected)):
            if not _agree(yours, right):
                place = f"{task.unit} {task.labels[index] if task.labels else index}"
                return f"first differs at {place}:\n  yours:     {yours}\n  reference: {right}"
    return f"gives the shape {found.shape}, and the reference gives {expected.shape}."


def _likely_slip(task, found, expected):
    """Make each usual slip in the reference, and see if one gives the same numbers."""
    suspects = [
        (message, _answer(task, partial(task.reference, slip=slip)))
        for slip, message in task.slips.items()
    ]
    if task.unit == "step":
        suspects += [
            ("The start is missing: it is step 0 of the path.", expected[1:]),
            ("It takes one step too few.", expected[:-1]),
            ("It returns only the last iterate, not the whole path.", expected[-1]),
        ]
    for message, numbers in suspects:
        if _agree(found, numbers):
            return f"Likely slip: {message}"
    is_a_path = task.unit == "step" and found.ndim == 2 and len(found) > 2
    if is_a_path and (found[1:] == found[-1]).all():
        return f"Likely slip: The path holds one array many times. {IN_PLACE}"
    if is_a_path and not found[0].any():
        return "Likely slip: It starts from zero, and not from the start that it was given."
    return "That is none of the usual slips alone. Check it against the formula, term by term."
