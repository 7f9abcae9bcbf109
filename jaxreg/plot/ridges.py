"""What a ridge does to the coefficients, and to the error on rows left out."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from jaxreg.errors import JaxregError
from jaxreg.plot import style
from jaxreg.solvers import RidgePath

MAX_GREY = 200  # lines; more only blot each other out


def ridge_path(
    path: RidgePath,
    names: Sequence[str] | None = None,
    *,
    target: int = 0,
    axes: Sequence[Axes] | None = None,
) -> Sequence[Axes]:
    """The coefficients and the leave-one-out error against the ridge, with the best marked.

    Args:
        path: What `jaxreg.ridge_path` returned.
        names: Those of the columns. The largest coefficients get them and colours; others are grey.
        target: The position of the target to show, if there are several.
        axes: The two to draw on: by default new ones.
    """
    ridges = np.asarray(path.ridges, float)
    errors = np.reshape(path.leave_one_out, (len(ridges), -1))
    if not 0 <= target < errors.shape[1]:
        raise JaxregError(f"target must be from 0 to {errors.shape[1] - 1}, not {target}")
    order = ridges.argsort()
    coef = np.reshape(path.params.coef, (len(ridges), -1, errors.shape[1]))[order, :, target]
    ridges, errors, best = ridges[order], errors[order, target], np.ravel(path.best_ridge)[target]
    labels = [f"column {j}" for j in range(coef.shape[1])] if names is None else list(names)
    if len(labels) != coef.shape[1]:
        raise JaxregError(f"names has {len(labels)} entries, but X had {coef.shape[1]} columns")
    if axes is None:
        axes = plt.subplots(1, 2, figsize=(9.6, 3.8), layout="constrained")[1]
    left, right = axes

    by_size = np.argsort(-abs(coef).max(0))
    largest, others = np.split(by_size, [len(style.COLOURS)])
    if len(others):
        left.plot(ridges, coef[:, others[:MAX_GREY]], color="0.8", linewidth=0.8)
    lines = {
        labels[j]: left.plot(ridges, coef[:, j], color=colour, linewidth=2)[0]
        for j, colour in zip(largest, style.COLOURS)
    }
    style.legend(left, lines)
    right.plot(ridges, errors, "o-", color=style.COLOURS[0], markersize=3)

    for ax, name in ((left, "coefficient"), (right, "leave-one-out mean square error")):
        marker = ax.axvline(best, color="0.45", linestyle="--", linewidth=1)
        if ridges[0] > 0:
            ax.set_xscale("log")
        elif ridges[-1] > 0:  # so that 0 has a place
            ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(ridges[ridges > 0][0])))
            ax.set_xlim(0, ridges[-1])
        style.label(ax, "ridge", name)
    style.legend(right, {f"best ridge, {best:.3g}": marker})
    return axes
