"""The solutions pass, and the blanks and the usual slips fail with the right words."""

from functools import partial

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax
import pytest

from jaxreg import Params
from jaxreg.course import WrongAnswerError, mark, references
from jaxreg.course.marking import judge
from jaxreg.course.tasks import ASSIGNMENTS, TASKS
from jaxreg.course.trying import answer_of, cases_of, numbers_of
from tests.course.homework import OTHER_STYLES, SCRIPTS, SOLUTIONS, filled_in, functions_of
from tests.marks import slow
from tests.needs import need

each_assignment = pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)


def defined(name, source):
    """The function in `source`, beside the solutions and the usual imports."""
    scope = dict(jax=jax, jnp=jnp, np=np, optax=optax, references=references, Params=Params)
    exec("\n".join([*SOLUTIONS.values(), source]), scope)
    return scope[name]


@each_assignment
@pytest.mark.parametrize("style", ["solutions", "other styles"])
@pytest.mark.slow
def test_a_right_assignment_runs_to_its_end(script, style, capsys):
    answers = SOLUTIONS | (OTHER_STYLES if style == "other styles" else {})
    before = jax.config.jax_enable_x64
    try:
        exec(filled_in(script.read_text("utf-8"), script, answers), {})
    finally:
        jax.config.update("jax_enable_x64", before)
        plt.close("all")
    assert capsys.readouterr().out.count("is right in all") == len(ASSIGNMENTS[int(script.name[0])])


@each_assignment
def test_each_blank_fails(script):
    for name in ASSIGNMENTS[int(script.name[0])]:
        with pytest.raises(WrongAnswerError, match=f"{name} is still blank"):
            mark(defined(name, functions_of(script)[name]))


@each_assignment
def test_the_notebook_is_its_script_with_no_output(script):
    jupytext = need("jupytext")
    source, built = (jupytext.read(path).cells for path in (script, script.with_suffix(".ipynb")))
    assert [cell.source for cell in built] == [cell.source for cell in source]
    assert not any(cell.get("outputs") for cell in built)


# The function, a piece of its solution, what a student writes instead, and what they are told.
STABLE = "2 * (size + jnp.log1p(jnp.exp(-2 * size)) - jnp.log(2))"
BY_HAND = "Params(-pull.sum(), -X.T @ pull)"
GRADIENT = "jax.grad(loss)(theta)"
SLIPS = [
    ("row_loss", STABLE, "2 * jnp.log(jnp.cosh(residual))", r"residual=.1\d{3}.*cosh overflows"),
    ("row_loss", "2 * (size", "(size", "factor of 2"),
    ("row_loss", "jnp.abs(residual)", "residual", "residual=.-1.*needs .r."),
    ("row_loss", " - jnp.log(2)", "", "residual=.0.0.*log 2"),
    ("row_loss", "jnp.abs", "np.abs", "cannot be traced"),
    (
        "row_loss",
        STABLE,
        "2 * jnp.where(size < 20, jnp.log(jnp.cosh(residual)), size - jnp.log(2))",
        "jax.grad of it is not finite",
    ),
    ("row_loss", "return ", "", "returns nothing"),
    ("row_loss", STABLE, "references.row_loss(residual)", "calls the marker"),
    ("log_cosh", "row_loss(residual)", "2 * jnp.log(jnp.cosh(residual))", "not finite.*overflow"),
    ("log_cosh_gradient", "2 * jnp", "-jnp", "-0.5 times the reference"),
    ("gradient_descent", "range(steps)", "range(steps + 1)", "one step too many"),
    ("gradient_descent", "    return", "        return", "inside the loop"),
    ("backtracking_descent", "g) > value", "g) - 1e9 < value", "does not end"),
    ("clipped_gradient", "/ lengths", "/ (lengths + 1e-5)", "very close"),
    ("log_cosh", "jnp.sum", "jnp.mean", "mean over the rows"),
    ("log_cosh", " - params.intercept", "", "intercept is missing"),
    ("log_cosh", "jnp.sum(row_loss(", "row_loss(jnp.sum(", "sums the residuals"),
    ("log_cosh", "jnp.sum", "", r"shape \(12,\).*what is summed"),
    ("log_cosh_gradient", BY_HAND, "jax.grad(log_cosh)(params, X, y)", "calls autodiff"),
    ("log_cosh_gradient", BY_HAND, "jax.jacfwd(log_cosh)(params, X, y)", "calls autodiff"),
    ("log_cosh_gradient", "2 * jnp.tanh", "jax.vmap(jax.grad(row_loss))", "calls autodiff"),
    ("log_cosh_gradient", "pull = 2", "pull = -2", "sign is flipped"),
    ("log_cosh_gradient", "2 * jnp", "jnp", "factor of 2"),
    ("log_cosh_gradient", "2 * jnp", "2 / len(y) * jnp", "mean over the rows"),
    ("log_cosh_gradient", "jnp.tanh", "", "gradient of the RSS"),
    ("log_cosh_gradient", "tanh(residual)", "sinh(residual) / jnp.cosh(residual)", "overflow"),
    ("log_cosh_gradient", "-X.T @ pull", "-X.T * pull", "should return Params"),
    ("log_cosh_gradient", "return ", "", "returns nothing"),
    ("gradient_descent", "theta - ", "theta + ", "step 1:.*uphill"),
    ("gradient_descent", GRADIENT, "jax.grad(loss)(start)", "step 2:.*taken at the start"),
    (
        "gradient_descent",
        f"= theta - step_size * {GRADIENT}",
        f"-= step_size * np.array({GRADIENT})",
        "caller's.*in place",
    ),
    ("gradient_descent", "start, [start]", "0 * start, [0 * start]", "step 0:.*from zero"),
    ("gradient_descent", "[start]", "[]", "start is missing"),
    ("gradient_descent", "range(steps)", "range(1, steps)", "one step too few"),
    ("gradient_descent", "range(steps)", "range(8)", "steps=5.*1 of the 4 cases"),
    ("gradient_descent", "np.array(path)", "theta", "only the last"),
    ("gradient_descent", "step_size * ", "step_size / 3 * ", "step 1:.*none of the usual"),
    ("momentum_descent", "theta - ", "theta + ", "step 1:.*sign is flipped.*uphill"),
    ("momentum_descent", "velocity + ", "velocity - ", "step 1:.*sign is flipped.*uphill"),
    ("momentum_descent", "= momentum", "= -momentum", "step 2:.*sign is flipped.*old velocity"),
    ("momentum_descent", "momentum * velocity + ", "", "step 2:.*not carried"),
    ("momentum_descent", "momentum * ", "0.8 * ", "momentum=0.5.*1 of the 4 cases"),
    ("momentum_descent", "+ jax", "+ (1 - momentum) * jax", "step 1:.*1 - momentum"),
    ("momentum_descent", ")(theta)", ")(theta - step_size * momentum * velocity)", "Nesterov"),
    ("stable_limit", "2 * ", "", "factor of 2"),
    ("stable_limit", "max", "min", "smallest eigenvalue"),
    ("stable_limit", "np.linalg.eigvalsh", "", "largest entry"),
    ("stable_limit", "(theta)", "(0 * theta)", "Hessian at theta"),
    ("stable_limit", " * (1 + momentum)", "", "momentum=0.5.*Momentum raises"),
    ("backtracking_descent", "while", "if", "only once"),
    ("backtracking_descent", " - step_size * (g @ g) / 2", "", "any step that lowers"),
    ("backtracking_descent", "(g @ g)", "np.linalg.norm(g)", "square of the gradient"),
    (
        "backtracking_descent",
        "step_size = step_size / 2",
        "longest_step = step_size = step_size / 2",
        "start again",
    ),
    ("sgd", "batch_size", "5", "batch_size=4.*1 of the 4 cases"),
    ("sgd", "len(order), ", "len(order) + 1, ", "batch_size=4.*empty batch"),
    ("sgd", "len(order), ", "len(order) // batch_size * batch_size, ", "step 3:.*left over"),
    ("sgd", "theta - ", "theta + ", "uphill"),
    ("sgd", "order[first", "orders[0][first", "step 4:.*first order"),
    ("sgd", "order[first", "np.arange(len(order))[first", "as they are stored"),
    ("sgd", "theta, rows)", "theta, rows) / len(rows)", "summed gradient"),
    (
        "sgd",
        "order[first : first + batch_size]",
        "np.array_split(order, -(-len(order) // batch_size))[first // batch_size]",
        "step 1:.*evened out",
    ),
    ("averaged", "np.array(path)", "path", "caller's"),
    ("averaged", "burn_in", "0", "step 2:.*burn-in are in"),
    ("averaged", "burn_in", "(burn_in - 1)", "step 4:.*one step early"),
    ("adam", " / (1 - beta", " * 1 + 0 * (1 - beta", "step 1:.*bias correction is missing"),
    ("adam", " / (1 - beta1**k)", "", "correction of m"),
    ("adam", " / (1 - beta2**k)", "", "correction of s"),
    ("adam", "range(1, steps + 1)", "range(steps)", "counted from 0"),
    ("adam", "**k", "", "step 2:.*power"),
    ("adam", "_hat", "", "step 2:.*corrected means are kept"),
    ("adam", "np.sqrt", "", "root is missing"),
    ("adam", "s_hat) + epsilon", "s_hat + epsilon)", "outside the square root"),
    ("adam", " + epsilon", "", "epsilon is missing"),
    ("adam", "g**2", "(g @ g)", "its own square"),
    ("adam", "g**2", "2 * optax.l2_loss(g)", "calls optax"),
    ("clipped_gradient", "rows[:, None]", "rows[None]", "Clip each row's"),
    ("clipped_gradient", ", 1))", ", np.inf))", "also stretches"),
    ("clipped_gradient", "/ lengths", "/ abs(gradients)", "clips each entry"),
    ("clipped_gradient", ".sum", ".mean", "mean over the rows"),
    ("corrected_gradient", "len(rows) / n * ", "", "Scale it"),
    ("corrected_gradient", "len(rows)", "1", "to one row"),
    ("svrg", "k % period == 0", "k == 0", "step 5:.*stays at the start"),
    ("svrg", "k % period == 0", "True", "step 2:.*every step"),
    ("svrg", "k % period == 0", "k == 0 or (k + 1) % period == 0", "step 4:.*one step early"),
    ("svrg", "(snapshot, np", "(start, np", "not taken again"),
    ("svrg", "rows, snapshot,", "rows, theta,", "moves with the iterate"),
]
IN_THE_QUICK_SUITE = (
    "calls autodiff",
    "step 1:.*sign is flipped.*uphill",
    "batch_size=4.*empty batch",
)


@pytest.mark.parametrize(
    ("name", "right", "wrong", "words"),
    [slip if slip[-1] in IN_THE_QUICK_SUITE else slow(*slip) for slip in SLIPS],
)
def test_a_slip_is_placed_and_named(name, right, wrong, words):
    signature, body = SOLUTIONS[name].split("\n", 1)
    assert right in body
    with pytest.raises(WrongAnswerError, match=f"(?s){words}"):
        mark(defined(name, signature + "\n" + body.replace(right, wrong)))


def test_a_copy_that_is_changed_in_place_is_named():
    def gradient_descent(loss, start, step_size, steps):
        theta, path = start.copy(), [start]
        for _ in range(steps):
            theta -= step_size * np.array(jax.grad(loss)(theta))
            path.append(theta)
        return path

    with pytest.raises(WrongAnswerError, match="one array many times"):
        mark(gradient_descent)


def test_autodiff_is_found_in_a_program_that_was_compiled_before():
    compiled = jax.jit(jax.grad(defined("log_cosh", "")))
    with jax.enable_x64(True):
        for case in cases_of(TASKS["log_cosh_gradient"], 0):
            compiled(*case)

    def log_cosh_gradient(params, X, y):
        return compiled(params, X, y)

    with pytest.raises(WrongAnswerError, match="calls autodiff"):
        mark(log_cosh_gradient)


@pytest.mark.parametrize("name", TASKS)
@pytest.mark.slow
def test_on_fresh_cases_the_solution_gets_full_marks_and_no_slip_does(name):
    task, solution = TASKS[name], defined(name, "")
    for seed in (1, 2):
        cases = cases_of(task, seed)
        assert judge(name, [answer_of(task, solution, case) for case in cases], seed).share == 1
        for slip in task.slips:
            answers = [numbers_of(task, partial(task.reference, slip=slip), c) for c in cases]
            assert judge(name, answers, seed).share < 1, slip
