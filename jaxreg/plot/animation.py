"""The line settling, beside its path on the contours."""

import base64
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes

from jaxreg.arrays import ArrayLike
from jaxreg.loss import Loss, rss
from jaxreg.plot import style
from jaxreg.plot.data import lines
from jaxreg.plot.landscape import contours
from jaxreg.plot.paths import Run, line_path


class Descent(FuncAnimation):
    """An animation that plays in a notebook and saves as a GIF, with no need of ffmpeg."""

    axes: Sequence[Axes]

    def save(self, filename: Any, writer: Any = None, *args: Any, **options: Any) -> None:
        gif = str(filename).lower().endswith(".gif")
        super().save(filename, writer or ("pillow" if gif else None), *args, **options)

    def __del__(self) -> None:
        """Do not warn if it was never played: a lesson also runs as a plain script."""

    def _repr_html_(self) -> str:
        with tempfile.TemporaryDirectory() as folder:
            self.save(path := Path(folder) / "descent.gif", dpi=80)
            gif = base64.b64encode(path.read_bytes()).decode()
        return f'<img alt="A line settling on the data" src="data:image/gif;base64,{gif}">'


def animate(
    x: ArrayLike,
    y: ArrayLike,
    run: Run,
    *,
    weights: ArrayLike | None = None,
    loss: Loss = rss,
    frames: int = 40,
    axes: Sequence[Axes] | None = None,
) -> Descent:
    """The line settling, beside its path. It plays in a notebook, and has `.save("a.gif")`.

    Args:
        x, y, weights, loss: As for `plot.contours`.
        run: A solution with a history, or the iterates of your own loop.
        frames: The most to draw. They are spaced geometrically, since the first steps move most.
        axes: The two to draw on: by default new ones. The result keeps them as `.axes`.
    """
    if axes is None:
        figure, axes = plt.subplots(1, 2, figsize=(9.5, 3.8), layout="constrained")
        plt.close(figure)  # or a notebook shows a still beside the animation
    left = lines(x, y, ax=axes[0])
    right = contours(x, y, {"path": run}, weights=weights, loss=loss, ax=axes[1])
    path, ends = line_path(run), np.array(left.get_xlim())
    (line,) = left.plot([], [], color=style.COLOURS[1], linewidth=2)
    (point,) = right.plot([], [], "o", color=style.COLOURS[1], zorder=10)

    def draw(index: int) -> tuple[Any, Any]:
        intercept, slope = path.iterates[index]
        line.set_data(ends, intercept + slope * ends)
        point.set_data([intercept], [slope])
        left.set_title(f"{'step' if path.by_step else 'pass'} {index}")
        return line, point

    moments = np.unique(np.geomspace(1, len(path.iterates), frames).round().astype(int) - 1)
    animation = Descent(left.figure, draw, moments, interval=150)  # type: ignore[arg-type]
    animation.axes = axes
    return animation
