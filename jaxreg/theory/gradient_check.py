"""Check a gradient that was derived by hand, and name the likely slip."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxreg.arrays import Array, as_array
from jaxreg.errors import JaxregError
from jaxreg.loss import Params, predict, rss, rss_gradient
from jaxreg.tracing import in_float64

TOLERANCE = 1e-6


@dataclass(frozen=True, repr=False)
class GradientCheck:
    """The verdict of `check_gradient`. It is true if the gradient is right."""

    ok: bool
    diagnosis: str
    yours: Any
    autodiff: Params
    finite_differences: Params
    error: float  # of yours against autodiff, relative, in the worst entry
    finite_difference_error: float  # likewise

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
    X: Array,
    y: Array,
    weights: Array | None = None,
) -> GradientCheck:
    """Compare `gradient_fn(params, X, y)` with `jax.grad(rss)` and finite differences, in float64.

    `gradient_fn` returns the derivatives in the intercept and the coefficients, as `Params` or a
    pair. It is passed `weights` too, if they are given.

    >>> def mine(params, X, y):
    ...     residual = y - predict(params, X)
    ...     return Params(2 * residual.sum(), 2 * X.T @ residual)
    >>> check_gradient(mine, Params(0.0, [1.0]), [[1.0], [2.0]], [2.0, 5.0]).diagnosis
    'The sign is flipped: the residual falls as the prediction rises.'
    """
    params = Params(*(np.asarray(as_array("params", p), np.float64) for p in params))
    given = {"X": X, "y": y} | ({} if weights is None else {"weights": weights})
    data = [np.asarray(as_array(name, value), np.float64) for name, value in given.items()]
    automatic = in_float64(jax.grad(rss), params, *data)
    # What each entry would be if none of its terms cancelled: the scale of its rounding error.
    worst = rss_gradient(Params(*(-abs(p) for p in params)), *map(np.abs, data))
    rounding = 1e-8 * abs(_flat(worst))
    truth = _flat(automatic)
    if not np.isfinite(truth).all():
        raise JaxregError("params, X and y must be finite")
    if (abs(truth) <= rounding).all():
        raise JaxregError("the gradient is zero at these params, which hides slips; try others")

    def error(gradient: Array, expected: Array = truth) -> float:
        scale = abs(expected) + rounding + np.finfo(float).tiny
        return float((abs(gradient - expected) / scale).max())

    with jax.enable_x64(True):
        yours = gradient_fn(params, *data)
    numeric = _finite_differences(params, data)
    wanted = tuple(np.shape(p) for p in params)
    shapes = tuple(map(np.shape, yours)) if isinstance(yours, tuple | list) else np.shape(yours)
    own_error = error(_flat(yours)) if shapes == wanted else np.inf

    if shapes != wanted:
        forgot = "The intercept is forgotten" if shapes == wanted[1] else "The shape is wrong"
        diagnosis = f"{forgot}: return Params(intercept, coef) of shapes {wanted}, not {shapes}."
    else:
        suspects = _suspects(params, data, automatic)
        matches = (text for text, guess in suspects if error(_flat(yours), guess) < TOLERANCE)
        wrong = [
            name
            for name, a, b in zip(("intercept", "coefficients"), yours, automatic)
            if not np.allclose(a, b, rtol=TOLERANCE, atol=0)
        ]
        diagnosis = next(matches, f"The derivative in the {' and the '.join(wrong)} is wrong.")
    return GradientCheck(
        own_error < TOLERANCE,
        diagnosis,
        yours,
        automatic,
        numeric,
        own_error,
        error(_flat(numeric)),
    )


def _suspects(params: Params, data: list[Array], right: Params) -> list[tuple[str, Array]]:
    """Each common slip, alone or with others, and the gradient that it would give."""
    signs = {"": 1, "The sign is flipped: the residual falls as the prediction rises. ": -1}
    twos = {
        "": 1,
        "A factor of 2 is missing: the derivative of r**2 is 2 r. ": 0.5,
        "There is a factor of 2 too many. ": 2,
    }
    means = {
        "": 1,
        "It takes the mean over the rows, where the RSS is their sum. ": 1 / len(data[1]),
    }
    suspects = [
        ((sign + two + mean).strip() or "The gradient is right.", a * b * c * _flat(right))
        for mean, c in means.items()
        for two, b in twos.items()
        for sign, a in signs.items()
    ]
    no_derivative = right._replace(intercept=0 * right.intercept)
    no_residual = rss_gradient(params._replace(intercept=0 * params.intercept), *data)
    return [
        *suspects,
        ("The intercept is forgotten: its derivative is -2 sum(r), not 0.", _flat(no_derivative)),
        ("The intercept is forgotten in the residual.", _flat(no_residual)),
        ("The weights are forgotten.", _flat(rss_gradient(params, *data[:2]))),
    ]


def _finite_differences(params: Params, data: list[Array]) -> Params:
    """Central differences. They are exact for a quadratic, so long steps lose least to rounding."""
    X, y = data[:2]
    reach = max(abs(y - predict(params, X)).max(), abs(y).max())
    columns = abs(X.reshape(len(X), -1)).max(0)
    coef_steps = np.repeat(
        reach / np.where(columns > 0, columns, 1), params.coef.size // len(columns)
    )
    steps = np.r_[np.full(params.intercept.size, reach), coef_steps]

    def unflatten(v: Array) -> Params:
        parts = np.split(v, [params.intercept.size])
        return Params(*(part.reshape(p.shape) for part, p in zip(parts, params)))

    def slope(i: int) -> float:
        move = steps * (np.arange(len(steps)) == i)
        up, down = (rss(unflatten(_flat(params) + sign * move), *data) for sign in (1, -1))
        return (up - down) / (2 * steps[i])

    return unflatten(np.array([slope(i) for i in range(len(steps))]))


def _flat(pair: Any) -> Array:
    return np.concatenate([np.ravel(np.asarray(part, np.float64)) for part in pair])
