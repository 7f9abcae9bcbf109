"""How fast solvers converge."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from matplotlib.axes import Axes

from jaxreg.arrays import ArrayLike, Scalar
from jaxreg.engine import Rows, checks, in_float64
from jaxreg.errors import JaxregError
from jaxreg.loss import Loss, rss
from jaxreg.plot import style
from jaxreg.plot.paths import (
    Path,
    Run,
    as_numpy,
    gradient_norms,
    history_of,
    losses,
    path_of,
)
from jaxreg.solvers import Solution, gradient_descent, least_squares
from jaxreg.theory import analyse

HEADROOM = 1e3  # above the start, after which a diverging curve is cut
ROUNDING = 1e-14  # of the first RSS; a smaller excess is only rounding


def convergence(
    runs: Mapping[str, Run],
    *,
    minimum: Scalar | None = None,
    predicted: Mapping[str, ArrayLike] | None = None,
    X: ArrayLike | None = None,
    y: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    loss: Loss = rss,
    ax: Axes | None = None,
) -> Axes:
    """The gradient's length along each run, or the loss above its minimum.

    Args:
        runs, ax: As for `plot.contours`.
        minimum: The least value of the loss. With it, the loss above that is drawn.
        predicted: A dictionary from a run's label to a curve from `jaxreg.theory`, to lay over it.
        X, y, weights: The data, which are needed for plain iterates and for another loss's values.
        loss: The function that the runs minimised.
    """
    rows = None if X is None or y is None else checks.numpy_rows(X, y, weights)
    paths = {name: path_of(run) for name, run in runs.items()}
    curves = {name: _curve(run, paths[name], rows, loss, minimum) for name, run in runs.items()}
    top = HEADROOM * max(curve[0] for curve in curves.values())
    in_steps = all(path.by_step for path in paths.values())
    ax, entries, ends = style.axes_or_new(ax), {}, []

    def place(name: str, curve: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        index, heights = _visible(curve[: len(curves[name])], top)
        return index / (1 if in_steps else paths[name].per_pass), heights

    for name, path, colour in style.coloured(paths):
        steps, curve = place(name, curves[name])
        diverged = not curves[name][-1] <= top if path.diverged is None else path.diverged
        (line,) = ax.plot(steps, curve, color=colour, lw=2, marker="." if len(curve) < 40 else "")
        entries[f"{name} (diverges)" if diverged else name] = line
        ends.append(1 + (len(path.iterates) - 1) / (1 if in_steps else path.per_pass))
        if diverged or curve[-1] == top:
            style.mark_exit(ax, steps[-1], curve[-1], colour=colour)
    for name, prediction in (predicted or {}).items():
        (entries["predicted"],) = ax.plot(*place(name, np.asarray(prediction)), "k--", lw=0.9)

    if max(ends) > 20 * min(ends):  # or the short run would be a vertical line
        ax.set_xscale("symlog", linthresh=1, linscale=0.4)
    ax.set(yscale="log", xlim=(0, None))
    above = f"{'RSS' if loss is rss else 'loss'} above the minimum"
    quantity = "length of the gradient" if minimum is None else above
    style.label(ax, "steps" if in_steps else "passes over the data", quantity)
    style.legend(ax, entries)
    return ax


def _curve(
    run: Run, path: Path, rows: Rows | None, loss: Loss, minimum: Scalar | None
) -> np.ndarray:
    if isinstance(run, Solution):
        if minimum is None:
            return np.asarray(history_of(run).gradient_norm, float)
        if loss is rss:
            return np.asarray(history_of(run).rss, float) - float(minimum)
    if rows is None:
        raise JaxregError("to measure an array of iterates, or another loss, give X= and y=")
    if minimum is None:
        return gradient_norms(loss, rows, path.iterates)
    return losses(loss, rows, path.iterates) - float(minimum)


def _visible(curve: np.ndarray, top: float) -> tuple[np.ndarray, np.ndarray]:
    """The curve up to where it crosses `top`, without what rounding took to zero or below."""
    curve = np.where(curve <= 0, np.nan, np.nan_to_num(curve, nan=np.finfo(float).max))
    steps = np.arange(len(curve))
    if not (curve > top).any():
        return steps, curve
    end = max(int((curve > top).argmax()), 1)
    crossing = np.interp(np.log(top), np.log(curve[end - 1 : end + 1]), [end - 1, end])
    return np.append(steps[:end], crossing), np.append(curve[:end], top)


def step_size_sweep(
    X: ArrayLike,
    y: ArrayLike,
    step_sizes: ArrayLike | None = None,
    *,
    steps: int = 100,
    scale: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Where gradient descent gets to at many step sizes, beside the prediction.

    Args:
        X, y, scale: As for `gradient_descent`.
        step_sizes: Those to try: by default 40, up to just past the stable limit.
        steps: How many each run takes.
        ax: As for `plot.lines`.
    """
    ax, (X, y, _) = style.axes_or_new(ax), checks.numpy_rows(X, y, None)
    theory, minimum = analyse(X, y, scale=scale), least_squares(X, y).rss
    sizes = (
        theory.max_step * np.linspace(0.03, 1.2, 40)
        if step_sizes is None
        else np.sort(as_numpy("step_sizes", step_sizes))
    )

    def final_rss(step_size: jax.Array) -> Any:
        options: Any = dict(max_steps=steps, rtol=0, scale=scale, throw=False)
        return gradient_descent(X, y, step_size=step_size, **options).rss

    floor = ROUNDING * (minimum + theory.excess(0))
    excess = (in_float64(jax.vmap(final_rss), np.asarray(sizes, float)) - minimum).clip(min=floor)
    top, fine = HEADROOM * theory.excess(0), np.linspace(sizes[0], sizes[-1], 400)
    predicted = np.array([theory.excess(steps, size) for size in fine]).clip(min=floor)
    cut = ~(excess <= top)
    entries = {
        "measured": ax.plot(sizes[~cut], excess[~cut], "o", color=style.COLOURS[0], ms=5)[0],
        "predicted": ax.plot(fine, np.where(predicted <= top, predicted, np.nan), "k--", lw=0.9)[0],
        f"limit, {theory.max_step:.3g}": ax.axvline(theory.max_step, color="0.45", linestyle=":"),
    }
    if cut.any():
        (entries["diverges"],) = ax.plot(sizes[cut], [top] * cut.sum(), "X", color=style.COLOURS[1])
    ax.set(yscale="log", xlabel="step size", ylabel=f"RSS above the minimum after {steps} steps")
    style.legend(ax, entries)
    return ax
