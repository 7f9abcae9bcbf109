"""The solutions pass, and the blanks and the usual slips fail with the right words."""

import ast
import importlib

import jax
import matplotlib.pyplot as plt
import pytest

from tests.marks import slow
from tests.needs import need
from tests.oracles import ROOT

FOLDER = ROOT / "tutorials" / "assignments"
ASSIGNMENTS = sorted(FOLDER.glob("[0-9]*.py"))
each_assignment = pytest.mark.parametrize("script", ASSIGNMENTS, ids=lambda path: path.stem)


def functions_of(path):
    source = path.read_text("utf-8")
    definitions = [node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)]
    return {node.name: ast.get_source_segment(source, node) for node in definitions}


def solutions_of(script):
    return FOLDER / "solutions" / script.name


@pytest.fixture(autouse=True)
def marking(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    before = jax.config.jax_enable_x64
    yield importlib.import_module("marking")
    jax.config.update("jax_enable_x64", before)
    plt.close("all")


@each_assignment
@pytest.mark.slow
def test_the_assignment_runs_to_its_end_with_the_solutions(script, capsys):
    source, blanks = script.read_text("utf-8"), functions_of(script)
    solutions = functions_of(solutions_of(script))
    for name, solution in solutions.items():
        source = source.replace(blanks[name], solution)
    exec(source, {})
    assert capsys.readouterr().out.count("is right at all") == len(solutions) >= 2


@each_assignment
def test_each_blank_fails(script, marking):
    for name in functions_of(solutions_of(script)):
        exec(functions_of(script)[name], scope := {})
        with pytest.raises(marking.WrongAnswerError, match=f"{name} is still blank"):
            marking.mark(scope[name])


@each_assignment
def test_the_notebook_is_its_script_with_no_output(script):
    jupytext = need("jupytext")
    source, built = (jupytext.read(path).cells for path in (script, script.with_suffix(".ipynb")))
    assert [cell.source for cell in built] == [cell.source for cell in source]
    assert not any(cell.get("outputs") for cell in built)


# The function, a piece of its solution, what a student writes instead, and what they are told.
STABLE = "2 * (size + jnp.log1p(jnp.exp(-2 * size)) - jnp.log(2))"
SLIPS = [
    ("row_loss", STABLE, "2 * jnp.log(jnp.cosh(residual))", "residual 1000.0:.*cosh overflows"),
    ("row_loss", "2 * (size", "(size", "residual 0.5:.*factor of 2"),
    ("row_loss", "jnp.abs(residual)", "residual", "residual -1000.0:.*needs .r."),
    ("row_loss", " - jnp.log(2)", "", "residual 0.0:.*log 2"),
    ("row_loss", "jnp.abs", "np.abs", "cannot trace"),
    (
        "row_loss",
        STABLE,
        "2 * jnp.where(size < 20, jnp.log(jnp.cosh(residual)), size - jnp.log(2))",
        "jax.grad of it is not finite",
    ),
    ("row_loss", "return ", "", "returns nothing"),
    ("log_cosh", "jnp.sum", "jnp.mean", "mean over the rows"),
    ("log_cosh", " - params.intercept", "", "intercept is missing"),
    ("log_cosh", "jnp.sum(row_loss(", "row_loss(jnp.sum(", "sums the residuals"),
    ("log_cosh", "jnp.sum", "", r"shape \(4, 11\)"),
    ("log_cosh_gradient", "pull = 2", "pull = -2", "sign is flipped"),
    ("log_cosh_gradient", "2 * jnp", "jnp", "factor of 2"),
    ("log_cosh_gradient", "2 * jnp", "2 / len(y) * jnp", "mean over the rows"),
    ("log_cosh_gradient", "jnp.tanh", "", "gradient of the RSS"),
    ("log_cosh_gradient", "tanh(residual)", "sinh(residual) / jnp.cosh(residual)", "3:.*overflow"),
    ("log_cosh_gradient", "-X.T @ pull", "-X.T * pull", "should return Params"),
    ("log_cosh_gradient", "return ", "", "returns nothing"),
    ("gradient_descent", "theta - ", "theta + ", "step 1:.*uphill"),
    (
        "gradient_descent",
        "gradient(theta)",
        "gradient(start)",
        "step 2:.*taken at the start",
    ),
    ("gradient_descent", "theta = theta - ", "theta -= ", "caller's.*in place"),
    ("gradient_descent", "start, [start]", "0 * start, [0 * start]", "step 0:.*from zero"),
    ("gradient_descent", "[start]", "[]", "start is missing"),
    ("gradient_descent", "range(steps)", "range(1, steps)", "one step too few"),
    ("gradient_descent", "np.array(path)", "theta", "only the last"),
    ("gradient_descent", "step_size * ", "step_size / 3 * ", "step 1:.*none of the usual"),
    ("momentum_descent", "momentum * velocity + ", "", "step 2:.*not carried"),
    ("momentum_descent", "+ gradient", "+ (1 - momentum) * gradient", "step 1:.*1 - momentum"),
    ("momentum_descent", "t(theta)", "t(theta - step_size * momentum * velocity)", "Nesterov"),
    ("stable_limit", "2 * A.T", "A.T", "factor of 2"),
    ("stable_limit", "max", "min", "smallest eigenvalue"),
    ("stable_limit", " * (1 + momentum)", "", "value 0.5:.*Momentum raises"),
    ("sgd", "len(order), ", "len(order) // batch_size * batch_size, ", "step 3:.*left over"),
    ("sgd", "order[first", "orders[0][first", "step 4:.*first order"),
    ("sgd", "order[first", "np.arange(len(order))[first", "as they are stored"),
    ("sgd", "theta, rows)", "theta, rows) / len(rows)", "summed gradient"),
    (
        "sgd",
        "order[first : first + batch_size]",
        "np.array_split(order, 3)[first // batch_size]",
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
    ("corrected_gradient", "len(rows) / n * ", "", "Scale it"),
    ("corrected_gradient", "len(rows)", "1", "to one row"),
    ("svrg", "k % period == 0", "k == 0", "step 5:.*stays at the start"),
    ("svrg", "k % period == 0", "True", "step 2:.*every step"),
    ("svrg", "k % period == 0", "k == 0 or (k + 1) % period == 0", "step 4:.*one step early"),
    ("svrg", "full = gradient(snapshot", "full = gradient(start", "not taken again"),
]


FIRST_SLIPS = {slip[0]: slip for slip in reversed(SLIPS)}.values()  # one for each function


@pytest.mark.parametrize(
    ("name", "right", "wrong", "words"), [s if s in FIRST_SLIPS else slow(*s) for s in SLIPS]
)
def test_a_slip_is_placed_and_named(marking, name, right, wrong, words):
    (path,) = (p for p in map(solutions_of, ASSIGNMENTS) if name in functions_of(p))
    signature, body = functions_of(path)[name].split("\n", 1)
    assert right in body
    exec("import numpy as np\n" + path.read_text("utf-8"), scope := {})
    exec(signature + "\n" + body.replace(right, wrong), scope)
    with pytest.raises(marking.WrongAnswerError, match=f"(?s){words}"):
        marking.mark(scope[name])


def test_a_copy_changed_in_place_is_named_in_the_path_and_in_the_snapshot(marking):
    def gradient_descent(gradient, start, step_size, steps):
        theta, path = start.copy(), [start]
        for _ in range(steps):
            theta -= step_size * gradient(theta)
            path.append(theta)
        return path

    def svrg(gradient, start, step_size, batches, period, n):
        theta, path = start.copy(), [start]
        for k, rows in enumerate(batches):
            if k % period == 0:
                snapshot, full = theta, gradient(theta, range(n))
            change = gradient(theta, rows) - gradient(snapshot, rows)
            theta -= step_size * (change + len(rows) / n * full)
            path.append(theta.copy())
        return path

    with pytest.raises(marking.WrongAnswerError, match="one array many times"):
        marking.mark(gradient_descent)
    with pytest.raises(marking.WrongAnswerError, match="Copy it"):
        marking.mark(svrg)


def test_a_loop_in_jax_and_a_sum_over_single_rows_are_right_too(marking, capsys):
    def gradient_descent(gradient, start, step_size, steps):
        def step(theta, _):
            return theta - step_size * gradient(theta), theta

        return jax.lax.scan(step, start, length=steps + 1)[1]

    def corrected_gradient(gradient, theta, rows, snapshot, full_gradient, n):
        return sum(gradient(theta, i) - gradient(snapshot, i) + full_gradient / n for i in rows)

    marking.mark(gradient_descent)
    marking.mark(corrected_gradient)
    assert capsys.readouterr().out.count("is right") == 2
