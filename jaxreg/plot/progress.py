"""How fast solvers converge."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from matplotlib.axes import Axes

from jaxreg.arrays import Array
from jaxreg.plot import style
from jaxreg.solvers import Solution, Status, gradient_descent, least_squares
from jaxreg.theory import analyse
from jaxreg.tracing import in_float64

HEADROOM = 1e3  # above the start, after which a diverging curve is cut


def convergence(
    runs: Mapping[str, Solution],
    *,
    minimum: float | None = None,
    predicted: Mapping[str, Array] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The gradient's length at each pass or, given the `minimum` RSS, the RSS above it.

    `predicted` holds curves from `jaxreg.theory` to lay over the runs of the same labels.
    """
    ax, entries = style.axes_or_new(ax), {}
    histories = {name: style.history_of(run) for name, run in runs.items()}
    curves = {
        name: np.array(h.gradient_norm if minimum is None else h.rss - minimum, float)
        for name, h in histories.items()
    }
    top = HEADROOM * max(curve[0] for curve in curves.values())

    for name, run, colour in style.coloured(runs):
        steps, curve = _visible(curves[name], top)
        diverged, marker = bool(run.status == Status.DIVERGED), "." if len(curve) < 40 else ""
        (line,) = ax.plot(steps, curve, color=colour, linewidth=2, marker=marker)
        entries[name + " (diverges)" * diverged] = line
        if diverged or curve[-1] == top:
            style.mark_exit(ax, steps[-1], curve[-1], colour=colour)
    for name, prediction in (predicted or {}).items():
        visible = _visible(np.asarray(prediction)[: len(curves[name])], top)
        (entries["predicted"],) = ax.plot(*visible, "k--", linewidth=0.9)

    lengths = [len(curve) for curve in curves.values()]
    if max(lengths) > 20 * min(lengths):  # or the short run would be a vertical line
        ax.set_xscale("symlog", linthresh=1, linscale=0.4)
    in_steps = all(run.steps == run.passes for run in runs.values())
    ax.set(yscale="log", xlim=(0, None))
    quantity = "length of the gradient" if minimum is None else "RSS above the minimum"
    style.label(ax, "steps" if in_steps else "passes over the data", quantity)
    style.legend(ax, entries)
    return ax


def _visible(curve: np.ndarray, top: float) -> tuple[np.ndarray, np.ndarray]:
    """The curve up to where it crosses `top`, without what rounding took to zero or below."""
    curve, steps = (
        np.where(curve <= 0, np.nan, np.nan_to_num(curve, nan=1e308)),
        np.arange(len(curve)),
    )
    if not (curve > top).any():
        return steps, curve
    end = max(int((curve > top).argmax()), 1)
    crossing = np.interp(np.log(top), np.log(curve[end - 1 : end + 1]), [end - 1, end])
    return np.append(steps[:end], crossing), np.append(curve[:end], top)


def step_size_sweep(
    X: Array,
    y: Array,
    step_sizes: Array | None = None,
    *,
    steps: int = 100,
    scale: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Where gradient descent is after `steps`, for many step sizes in one `vmap`."""
    ax, X, y = style.axes_or_new(ax), np.asarray(X), np.asarray(y)
    theory, minimum = analyse(X, y, scale=scale), least_squares(X, y).rss
    sizes = (
        theory.max_step * np.linspace(0.03, 1.2, 40) if step_sizes is None else np.sort(step_sizes)
    )

    def final_rss(step_size: Array) -> Array:
        options: Any = dict(max_steps=steps, rtol=0, scale=scale, throw=False)
        return gradient_descent(X, y, step_size=step_size, **options).rss

    floor = 1e-14 * (minimum + theory.excess(0))  # below it, the difference is rounding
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
