"""Tell the directions that the data determine from those that rounding made."""

from typing import Any

import numpy as np

from jaxreg.engine.numerics.backend import namespace, sums

MAX_NOISE_SHARE = 0.01  # of any direction's variance that rounding may account for
GAP = 8  # times the noise
SMOOTH = 3  # singular values within that gap, which show that there is none
SVD_ROUNDINGS = 1.25  # of the largest singular value: about the smallest that LAPACK returns
MAX_UNDECIDED = 0.1  # directions, in all, between those that the ridge holds and the others
VISIBLE = 100  # times our rounding: the least that a column must be to count on a common scale


def rounding_noise(n: Any, column: Any, largest: Any = 0, side: int = 0) -> Any:
    """The singular value that rounding can make of 0, in `n` rows.

    QR moves each column by some roundings of its length, `column`. On repeated values, as in
    indicators, those add up with the triangle's `side`. An SVD moves all the columns by a few
    roundings of the `largest` singular value.
    """
    size = (16 + n**0.5 / 8 + side / 4) * column + 4 * largest
    return size * float(np.finfo(size.dtype).eps)


def determined(singular: Any, our_noise: Any, data_noise: Any) -> Any:
    """Which directions to keep: those that rounding, of the data or of ours, cannot account for.

    Collinear columns leave a gap above the noise. If the values run smoothly down into it, they
    are real, and are kept for as long as the SVD can tell them from 0.
    """
    xp, above = namespace(singular), singular - data_noise
    in_noise, in_gap = (above <= our_noise), (above < GAP * our_noise)
    below, near = sums(in_noise.astype(singular.dtype), in_gap.astype(singular.dtype))
    resolution = SVD_ROUNDINGS * float(np.finfo(singular.dtype).eps) * singular[0]
    return above > xp.where(near - below >= SMOOTH, resolution, our_noise)


def is_drowned(lengths: Any, noise: Any, needed: Any) -> Any:
    """Whether columns in huge units leave fewer than the `needed` number clear of the `noise`."""
    visible = lengths >= VISIBLE * noise
    seen, hidden = sums(
        visible.astype(lengths.dtype), namespace(lengths).where(visible, 0, lengths)
    )
    return (hidden > 0) & (seen < needed)


def made_of_rounding(projected: Any, whiten: Any, penalty: Any, Z: Any, noise: Any) -> Any:
    """The part of `projected` along collinear columns, which a small ridge would magnify.

    `share` has the eigenvalues `ridge / (s**2 + ridge)`. If all are near 0 or 1, its powers pick
    out the directions that only the ridge holds. They are collinear if they move no fitted value.
    """
    held = penalty[:, None] * whiten
    share = held.T @ held
    square = share @ share
    picked = square @ square
    for _ in range(3):  # rounding leaves those eigenvalues just under 1, and this pushes them to it
        picked = 2 * picked - picked @ picked
    part = picked @ projected
    slopes = whiten @ part
    apart = (held * held - share * share).sum() < MAX_UNDECIDED
    invisible = ((Z @ slopes) ** 2).sum(0) <= ((noise[:, None] * slopes) ** 2).sum(0)
    return namespace(part).where(apart & invisible, part, 0)
