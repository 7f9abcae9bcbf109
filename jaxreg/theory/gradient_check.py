"""Check a gradient that was derived by hand, and name the likely slip."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxreg.arrays import ArrayLike, as_array
from jaxreg.engine import Rows, as_it_is_now, call_loss, checks, in_float64
from jaxreg.errors import JaxregError
from jaxreg.loss import Loss, Params, predict, rss, rss_gradient

TOLERANCE = 1e-6
CANCELLATION = 1e-8  # of the size of its terms; an entry under this counts as zero


@dataclass(frozen=True, repr=False)
class GradientCheck:
    """The verdict of `check_gradient`. It is true if the gradient is right.

    Attributes:
        ok: Whether your gradient agrees with autodiff's.
        diagnosis: The verdict in words, with the likely slip.
        yours: What your function returned.
        autodiff: The gradient by `jax.grad`.
        finite_differences: The gradient by central differences.
        error: The relative difference of yours from autodiff's, in the worst entry.
        finite_difference_error: The same for the central differences.
    """

    ok: bool
    diagnosis: str
    yours: Any
    autodiff: Params
    finite_differences: Params
    error: float
    finite_difference_error: float

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return (
            f"{self.diagnosis}\nRelative difference from jax.grad: yours {self.error:.1e}, "
            f"finite differences {self.finite_difference_error:.1e}."
        )


def check_gradient(
    gradient_fn: Callable[..., Any],
    params: Params,
    X: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    loss: Loss = rss,
) -> GradientCheck:
    """Compare a gradient of yours with `jax.grad` and central differences, in float64.

    Args:
        gradient_fn: It takes `params, X, y`, and `weights` if there are any. It returns the
            derivatives in the intercept and the coefficients, as `Params` or a pair.
        params: Where to compare them. The gradient must not be zero there.
        X, y, weights: As for `rss`.
        loss: The function that `gradient_fn` should be the gradient of.

    >>> def mine(params, X, y):
    ...     residual = y - predict(params, X)
    ...     return Params(2 * residual.sum(), 2 * X.T @ residual)
    >>> check_gradient(mine, Params(0.0, [1.0]), [[1.0], [2.0]], [2.0, 5.0]).diagnosis
    'The sign is flipped: the residual falls as the prediction rises.'
    """
    params = Params(*(np.asarray(as_array("params", p), np.float64) for p in params))
    rows = checks.numpy_rows(X, y, weights)
    data = [rows.X.reshape(np.shape(X)), rows.y, *([] if weights is None else [rows.weights])]
    loss = as_it_is_now(loss)
    automatic = _gradient(loss, params, rows)
    rounding = CANCELLATION * _flat(_without_cancelling(loss, params, rows))
    truth = _flat(automatic)
    if not np.isfinite(truth).all():
        raise JaxregError("params, X and y must be finite")
    if (abs(truth) <= rounding).all():
        raise JaxregError("the gradient is zero at these params, which hides slips; try others")

    def error(gradient: np.ndarray, expected: np.ndarray = truth) -> float:
        scale = abs(expected) + rounding + np.finfo(float).tiny
        return float((abs(gradient - expected) / scale).max())

    with jax.enable_x64(True):
        yours = gradient_fn(params, *data)
    numeric = _finite_differences(loss, params, rows)
    wanted = tuple(np.shape(p) for p in params)
    shapes = tuple(map(np.shape, yours)) if isinstance(yours, tuple | list) else np.shape(yours)
    own_error = error(_flat(yours)) if shapes == wanted else np.inf

    if shapes != wanted:
        forgot = "The intercept is forgotten" if shapes == wanted[1] else "The shape is wrong"
        diagnosis = f"{forgot}: return Params(intercept, coef) of shapes {wanted}, not {shapes}."
    else:
        suspects = _suspects(loss, params, rows, automatic)
        matches = (text for text, guess in suspects if error(_flat(yours), guess) < TOLERANCE)
        wrong = [
            name
            for name, a, b in zip(("intercept", "coefficients"), yours, automatic)
            if not np.allclose(a, b, rtol=TOLERANCE, atol=0)
        ]
        diagnosis = next(matches, f"The derivative in the {' and the '.join(wrong)} is wrong.")
    return GradientCheck(
        ok=own_error < TOLERANCE,
        diagnosis=diagnosis,
        yours=yours,
        autodiff=automatic,
        finite_differences=numeric,
        error=own_error,
        finite_difference_error=error(_flat(numeric)),
    )


def _gradient(loss: Loss, params: Params, rows: Rows) -> Params:
    return in_float64(jax.grad(partial(call_loss, loss)), params, *rows)


def _without_cancelling(loss: Loss, params: Params, rows: Rows) -> Params:
    """What each entry would be if none of its terms cancelled: the scale of its rounding error."""
    if loss is rss:
        worst = rss_gradient(Params(*(-abs(p) for p in params)), *jax.tree.map(abs, rows))
        return Params(*map(abs, worst))
    # For a loss of the residuals, a row's term is the derivative in its `y`, times its `x`.
    by_row = np.abs(in_float64(jax.grad(partial(call_loss, loss), 2), params, *rows))
    return Params(by_row.sum(0), abs(rows.X).T @ by_row)


def _suspects(
    loss: Loss, params: Params, rows: Rows, right: Params
) -> list[tuple[str, np.ndarray]]:
    """Each common slip, alone or with others, and the gradient that it would give."""
    signs = {"": 1, "The sign is flipped: the residual falls as the prediction rises. ": -1}
    twos = {
        "": 1,
        "A factor of 2 is missing: the derivative of r**2 is 2 r. ": 0.5,
        "There is a factor of 2 too many. ": 2,
    }
    means = {
        "": 1,
        "It takes the mean over the rows, where the loss is their sum. ": 1 / len(rows.y),
    }
    suspects = [
        ((sign + two + mean).strip() or "The gradient is right.", a * b * c * _flat(right))
        for mean, c in means.items()
        for two, b in twos.items()
        for sign, a in signs.items()
    ]
    no_derivative = right._replace(intercept=0 * right.intercept)
    no_residual = _gradient(loss, params._replace(intercept=0 * params.intercept), rows)
    unweighted = rows._replace(weights=None if rows.weights is None else np.ones(len(rows.y)))
    return [
        *suspects,
        (
            "The intercept is forgotten: its derivative is a sum over the rows, not 0.",
            _flat(no_derivative),
        ),
        ("The intercept is forgotten in the residual.", _flat(no_residual)),
        ("The weights are forgotten.", _flat(_gradient(loss, params, unweighted))),
    ]


def _finite_differences(loss: Loss, params: Params, rows: Rows) -> Params:
    """Central differences, `(f(p + h) - f(p - h)) / (2 h)`.

    They are exact for a quadratic, so long steps lose least to rounding. For another loss, the
    cube root of eps balances that against the error of the formula.
    """
    X, y, _ = rows
    residuals = np.abs(y - predict(params, X))
    if loss is rss:
        reach = max(residuals.max(), abs(y).max())
    else:
        reach = np.finfo(float).eps ** (1 / 3) * (np.median(residuals) or residuals.max())
    columns = abs(X.reshape(len(X), -1)).max(0)
    coef_steps = np.repeat(
        reach / np.where(columns > 0, columns, 1), params.coef.size // len(columns)
    )
    steps = np.r_[np.full(params.intercept.size, reach), coef_steps]

    def unflatten(v: np.ndarray) -> Params:
        parts = np.split(v, [params.intercept.size])
        return Params(*(part.reshape(p.shape) for part, p in zip(parts, params)))

    def value(params: Params) -> float:
        return float(in_float64(call_loss, loss, params, *rows))

    def slope(i: int) -> float:
        move = steps * (np.arange(len(steps)) == i)
        up, down = (value(unflatten(_flat(params) + sign * move)) for sign in (1, -1))
        return (up - down) / (2 * steps[i])

    return unflatten(np.array([slope(i) for i in range(len(steps))]))


def _flat(pair: Any) -> np.ndarray:
    return np.concatenate([np.ravel(np.asarray(part, np.float64)) for part in pair])
