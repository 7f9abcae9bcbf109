"""What an explorer opens on: the settings that were given, checked, and a choice of the others."""

from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlencode

import numpy as np

from jaxreg.arrays import ArrayLike, as_array
from jaxreg.engine import SAMPLINGS, checks
from jaxreg.errors import JaxregError

MAX_CONDITION = 700  # with which half the stable limit arrives within the page's 10,000 steps
MAX_MOMENTUM = 0.999  # as in state.js
MAX_SIZE = 1e50  # of any number; on raw columns the page multiplies squares of two
ROUND_BOWL_SHARE = 0.1  # of the step that would arrive at once, with nothing to see
SCALINGS = {
    "raw": lambda column: column,
    "length": lambda column: column / (np.linalg.norm(column) or 1),
    "standard": lambda column: (column - column.mean()) / (column.std() or 1),
}


class SetUp(NamedTuple):
    """The options of `explore`, which are also the names in the page's address."""

    step_size: Any
    momentum: Any
    batch_size: Any
    sampling: str
    seed: int
    average: bool
    burn_in: int
    scaling: Any
    start: Any
    moved: Mapping[int, Any]

    def points(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The two columns, after the moves."""
        columns = np.stack([x, y])
        for row, point in self.moved.items():
            columns[:, row] = point
        return columns

    def address(self) -> str:
        """As address.js reads it. Python prints all the digits that a float needs."""
        fields = self._asdict() | {
            "average": str(self.average).lower(),
            "start": "{},{}".format(*self.start),
            "moved": ";".join(f"{row},{x},{y}" for row, (x, y) in self.moved.items()),
        }
        return urlencode(fields)


def completed(given: SetUp, x: np.ndarray, y: np.ndarray) -> SetUp:
    """`given` in plain numbers, with a choice in place of each None."""
    set_up = _checked(given, n_rows=len(x))
    x, _ = set_up.points(x, y)
    if x.min() == x.max():
        raise JaxregError("after the moves, x must have two different values, or no line is best")
    scaling = set_up.scaling or _default_scaling(x)
    step_size = set_up.step_size or _default_step(x, scaling, set_up.batch_size)
    return set_up._replace(scaling=scaling, step_size=step_size)


def hessian(x: np.ndarray) -> np.ndarray:
    return 2 * np.array([[len(x), x.sum()], [x.sum(), x @ x]])


def _default_scaling(x: np.ndarray) -> str:
    """A narrow valley, unless a descent would never be seen to leave it."""
    flattest, steepest = np.linalg.eigvalsh(hessian(SCALINGS["length"](x)))
    return "length" if steepest < MAX_CONDITION * flattest else "standard"


def _default_step(x: np.ndarray, scaling: str, batch_size: int) -> float:
    """1 over a bound on the curvature of a batch, which is a stable step, to one digit."""
    x, n = SCALINGS[scaling](x), len(x)
    curvature = np.linalg.eigvalsh(hessian(x))[-1]
    if batch_size < n:
        steepest_row = 2 * (1 + (x**2).max())
        curvature = steepest_row + (batch_size - 1) * curvature / n
    share = ROUND_BOWL_SHARE if scaling == "standard" else 1
    return float(f"{share / curvature:.1g}")


def _checked(given: SetUp, n_rows: int) -> SetUp:
    checks.check_choice("sampling", given.sampling, SAMPLINGS)
    if given.scaling is not None:
        checks.check_choice("scaling", given.scaling, SCALINGS)
    if (momentum := float(checks.as_number("momentum", given.momentum))) > MAX_MOMENTUM:
        raise JaxregError(f"the explorer takes a momentum of up to {MAX_MOMENTUM}")
    if not isinstance(given.moved, Mapping):
        raise JaxregError("moved must map the position of a row to its new (x, y)")
    moved = {
        checks.as_count("a row of moved", row, least=0): _as_pair("a point of moved", point)
        for row, point in given.moved.items()
    }
    if max(moved, default=0) >= n_rows:
        raise JaxregError(f"moved names row {max(moved)}, but the rows are 0 to {n_rows - 1}")
    step_size, batch_size = (
        given.step_size,
        n_rows if given.batch_size is None else given.batch_size,
    )
    return given._replace(
        step_size=None if step_size is None else float(checks.as_number("step_size", step_size)),
        momentum=momentum,
        batch_size=min(checks.as_count("batch_size", batch_size, least=1), n_rows),
        seed=checks.as_count("seed", given.seed, least=0),
        average=bool(given.average),
        burn_in=checks.as_count("burn_in", given.burn_in, least=0),
        start=_as_pair("start", given.start),
        moved=moved,
    )


def _as_pair(name: str, value: ArrayLike) -> list[float]:
    pair = np.asarray(as_array(name, value), float)
    if pair.shape != (2,) or not (abs(pair) < MAX_SIZE).all():
        raise JaxregError(f"{name} must be two numbers of a size under {MAX_SIZE:g}, not {value!r}")
    return pair.tolist()
