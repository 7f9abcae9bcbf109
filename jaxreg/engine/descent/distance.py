"""How far a descent is from the optimum, against tolerances that no single row can loosen.

So they rest on the typical spread of `y`, and not on its standard deviation. A row that is huge
is forgiven its own rounding, and lends none to the others. `theta` is in columns here.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.engine.descent.curvature import Search
from jaxreg.engine.descent.problem import Problem, in_columns
from jaxreg.engine.descent.robust import row_scores, typical
from jaxreg.engine.inputs.user_loss import call_loss
from jaxreg.engine.numerics.backend import epsilon, reciprocal
from jaxreg.engine.numerics.shapes import Flag, Matrix, Number, PerRow, PerTarget, Targets, Theta
from jaxreg.engine.numerics.tracing import if_wanted
from jaxreg.loss import Params, predict, rss

RESIDUAL_ROUNDINGS = 2  # of a value: what the few operations behind a residual may lose
REACHABLE_ROUNDINGS = 8  # the smallest rtol that a precision can show
EXACT_FIT = 1e-12  # of the squared spread: the excess allowed where a fraction of 0 would be 0
NEGLIGIBLE = 1 / 4  # of a tolerance: what a search may leave of the way to the optimum
HIDDEN = 4  # tolerances; in float32, fewer would refuse an exact fit, where no scores cancel

Norm = Callable[[Theta], Number]  # of a change in `theta`: 1 at the edge of the tolerance


def is_near(problem: Problem, theta: Theta, gradient: Theta, rtol: Number, passes: Number) -> Flag:
    """Whether the way to the optimum is short, with `size` a typical spread plus a residual.

    It must move the fitted values by under `tolerance * size`, in root mean square, and each
    coefficient of a standardised column by under `tolerance * (size + abs(coefficient))`. The
    tolerance is `sqrt(rtol)`: 1e-5 by default, or 1e-3 in float32. Centring may cost as much again.
    """
    standard, rounding = problem.moments.units, RESIDUAL_ROUNDINGS * epsilon(theta)
    tolerance = jnp.sqrt(jnp.maximum(rtol, REACHABLE_ROUNDINGS * epsilon(theta)))
    residual = problem.residual_size(theta)
    allowed = tolerance * jnp.minimum(problem.y_spread(theta) + residual, standard.y_scale)
    intercept, coef = problem.units.to_params(theta)

    by_row = allowed + rounding * (abs(in_columns(problem.data.rows.y)) + abs(intercept))
    x_scale = reciprocal(standard.x_inverse_scale)[:, None]
    by_coef = allowed + tolerance * abs(coef) * x_scale + rounding * abs(problem.robust.centre)

    def coef_norm(step: Theta) -> Number:
        return _over(abs(problem.units.to_change(step).coef) * x_scale, by_coef).max()

    def norm(step: Theta) -> Number:
        return jnp.maximum(_row_norm(problem, step, by_row), coef_norm(step))

    negligible = NEGLIGIBLE * allowed / problem.units.y_scale
    search = Search(passes, too_long=lambda step: coef_norm(step) > 1, negligible=negligible)
    if problem.loss is not rss:
        return _is_within(problem, norm, theta, gradient, tolerance, search)
    # On a quadratic, Newton's step is the way to the optimum.
    step, settled = problem.curvature.newton_step(
        gradient, residual / problem.units.y_scale, search
    )
    return settled & (norm(step) <= 1) & (_centring_error(problem) <= allowed).all()


def has_small_excess(
    problem: Problem, theta: Theta, gradient: Theta, rtol: Number, passes: Number
) -> Flag:
    """Whether the objective is within about a fraction `rtol` of its minimum.

    For `rss` the excess is `gradient @ inverse(hessian) @ gradient / 2`, which is also the square
    of the fitted values' move to the optimum. With another loss an outlier can make the minimum as
    large as it likes, so that move itself must be under `sqrt(rtol)` typical residuals.
    """
    residual, spread = problem.residual_size(theta), problem.y_spread(theta)
    if_exact = max(EXACT_FIT, epsilon(theta)) ** 0.5 * spread
    allowed = jnp.maximum(jnp.sqrt(rtol) * residual, if_exact)
    negligible = NEGLIGIBLE * allowed / problem.units.y_scale
    if problem.loss is not rss:
        by_row = allowed + epsilon(theta) / 2 * abs(in_columns(problem.data.rows.y))

        def norm(step: Theta) -> Number:
            return _row_norm(problem, step, by_row)

        search = Search(passes, too_long=lambda step: norm(step) > 1, negligible=negligible)
        return _is_within(problem, norm, theta, gradient, jnp.sqrt(rtol), search)

    # All sums here are per unit of weight, and in standard deviations of each target.
    unit, total = problem.moments.units.y_scale, problem.moments.total
    rescale, coef = problem.units.y_scale / unit, problem.units.to_params(theta).coef / unit
    penalty = (problem.data.ridge[..., None] / total * coef * coef).sum(0)
    objective = (residual / unit) ** 2 + penalty

    def is_small(step: Theta) -> Flag:
        excess = (gradient * rescale * step * rescale).sum(0) / (2 * total)
        limit = jnp.maximum(rtol * (objective - excess), (if_exact / unit) ** 2)
        return (excess + (_centring_error(problem) / unit) ** 2 <= limit).all()

    search = Search(passes, too_long=lambda step: ~is_small(step), negligible=negligible)
    size = (spread + residual) / problem.units.y_scale
    step, settled = problem.curvature.newton_step(gradient, size, search)
    return settled & is_small(step)


def _is_within(
    problem: Problem, norm: Norm, theta: Theta, gradient: Theta, tolerance: Number, search: Search
) -> Flag:
    """For another loss: Newton's step `u`, by its own Hessian, is short, and the gradient agrees.

    The Hessian holds only at `theta`. But a convex loss has its minimum along `u` within the
    tolerance if it is rising again at the edge: `u @ gradient(theta - u / norm(u)) <= 0`. Where the
    loss has no curvature to go by, its rows' scores must cancel to `tolerance` instead.
    """
    rows, params = problem.data.rows, problem.params(theta)
    gradient_of = jax.grad(problem.objective)
    scores = row_scores(problem.loss, params, rows)
    score = typical(scores, scores > 0) * (problem.units.y_scale / problem.loss_unit)
    relative = problem.relative_curvature(theta, rows, share=1.0).mean()
    step, solved = problem.curvature.search(
        jax.linearize(gradient_of, theta)[1],
        gradient,
        size=score / 2,  # the residual at which `rss` has that score
        search=search,
        relative=jnp.where(relative > 0, relative, 1),
    )
    to_edge = step * reciprocal(norm(step))
    rising = (to_edge * gradient_of(theta - to_edge)).sum() <= 0

    def is_balanced() -> Flag:
        imbalance = _imbalance(problem, gradient * reciprocal(score), search.passes, tolerance)
        # The solve keeps half the digits, so one steep row could hide all others in the rest.
        hidden = imbalance * epsilon(theta) ** 0.5
        return jnp.where(solved, hidden <= HIDDEN * tolerance, imbalance <= tolerance)

    # A bounded loss, such as Tukey's, is flat at its highest if it gives up on every row.
    if_perfect = call_loss(problem.loss, params, rows.X, predict(params, rows.X), rows.weights)
    is_imperfect = call_loss(problem.loss, params, *rows) > if_perfect
    on_a_plateau = is_imperfect & ~gradient.any() & ~scores.any()
    return if_wanted(rising & ((norm(step) <= 1) | ~solved) & ~on_a_plateau, is_balanced)


def _imbalance(problem: Problem, gradient: Theta, passes: Number, tolerance: Number) -> Number:
    """What is left of the rows' scores once they cancel, for a `gradient` in typical scores.

    It is `sqrt(2 * gradient @ inverse(H) @ gradient / total)`, with H the Hessian of `rss`. For
    `rss` itself, that is about the root of the excess over the RSS.
    """
    residual = jnp.full_like(gradient[0], 0.5)  # at which `rss` has a score of 1
    search = Search(passes, too_long=lambda _: False, negligible=NEGLIGIBLE * tolerance * residual)
    step, settled = problem.curvature.newton_step(gradient, residual, search)
    left = abs((gradient * step).sum(0)).max()
    return jnp.where(settled, jnp.sqrt(2 * left / problem.moments.total), np.inf)


def _row_norm(problem: Problem, step: Theta, allowed: Targets) -> Number:
    """The root mean square change in the fitted values, over what is `allowed` each of them."""

    def squares(change: Params, X: Matrix, allowed: Targets, weights: PerRow) -> PerTarget:
        ratio = _over(predict(change, X) * problem.y_unit, allowed)
        return (ratio * ratio * (1 if weights is None else weights[:, None])).sum(0)

    rows = problem.data.rows._replace(y=allowed)
    total = problem.sum_over(squares, problem.row_units.to_change(step), rows)
    return jnp.sqrt(total.max() / problem.moments.total)


def _over(change: Any, allowed: Any) -> Any:
    """No change is within even an allowance of 0."""
    return jnp.where(change == 0, 0, change / allowed)


def _centring_error(problem: Problem) -> PerTarget:
    """What a typical row loses to rounding, if a huge one has dragged the mean far from it."""
    centre = problem.robust.centre
    growth = abs(centre - problem.units.y_mean) - abs(centre)
    return epsilon(centre) * growth.clip(min=0)
