from functools import partial

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.test_util import check_grads

import jaxreg
from jaxreg import (
    JaxregError,
    Status,
    gradient_descent,
    huber,
    least_squares,
    least_squares_from_chunks,
    optax_descent,
    predict,
    ridge_path,
    rss,
)
from tests.marks import quick_only, slow
from tests.oracles import SOLVERS, by_svd, case_arrays, distance, exact_fit, sgd, tame

pytestmark = pytest.mark.usefixtures("strict_promotion")
X, Y, W = tame(12, 2)
ADAM = optax.adam(0.05)
ALL = {**SOLVERS, "optax": lambda X, y, **options: optax_descent(X, y, ADAM, **options)}
NESTINGS = {
    "jit(vmap)": lambda f: jax.jit(jax.vmap(f)),
    "vmap(jit)": lambda f: jax.vmap(jax.jit(f)),
}


@pytest.mark.parametrize(
    ("name", "wide_floats", "nesting"),
    [
        ("least_squares", False, "vmap(jit)"),
        slow("gd", True, "vmap(jit)"),
        slow("cg", False, "vmap(jit)"),
        slow("sgd", False, "vmap(jit)"),
        slow("optax", True, "jit(vmap)"),
    ],
)
def test_each_member_of_a_batch_has_its_own_fit_and_status(name, wide_floats, nesting):
    Xs, ys, ws = (np.stack(a) for a in zip(*(tame(12, 2, seed) for seed in range(5))))
    ridges = np.array([0.0, 3, 0, 0, 0])
    Xs[2, 0, 0], ws[3, 0], Xs[4, :, 1] = np.inf, -1, Xs[4, :, 0]

    def fit(X, y, w, ridge):
        return ALL[name](X, y, weights=w, ridge=ridge)

    with jax.enable_x64(wide_floats):
        batch = NESTINGS[nesting](fit)(*map(jnp.asarray, (Xs, ys, ws, ridges)))
        assert batch.coef.dtype == batch.rss.dtype == (np.float64 if wide_floats else np.float32)
        batch = jax.tree.map(np.asarray, batch)
    assert batch.status.tolist() == [0, 0, Status.NON_FINITE, Status.INVALID_INPUT, 0]
    assert np.isnan(batch.coef[2:4]).all()
    assert batch.rank[[0, 1, 4]].tolist() == [3, 3, 2]
    rtol = 2e-2 if name == "sgd" else 1e-6 if wide_floats else 1e-4
    for i in range(2):
        exact = exact_fit(Xs[i], ys[i], ws[i], ridges[i])
        np.testing.assert_allclose(batch.coef[i], exact[1:], rtol=rtol)


@pytest.mark.slow
def test_an_unfinished_run_too_long_to_unroll_has_no_plausible_gradient():
    def final_rss(step_size):
        return gradient_descent(X, Y, step_size=step_size, throw=False).rss

    assert np.isnan(jax.grad(final_rss)(1e-9))


def test_vmap_over_step_sizes_with_numpy_data():
    runs = jax.vmap(lambda s: gradient_descent(X, Y, step_size=s))(jnp.array([0.02, 5.0, -1.0]))
    assert runs.status.tolist() == [Status.CONVERGED, Status.DIVERGED, Status.INVALID_INPUT]
    np.testing.assert_allclose(runs.coef[0], exact_fit(X, Y)[1:], rtol=1e-4)
    assert np.isnan(runs.coef[1:]).all()


@pytest.mark.slow
def test_vmap_over_keys():
    runs = jax.vmap(lambda key: sgd(X, Y, key=key))(jax.random.split(jax.random.key(0), 4))
    np.testing.assert_allclose(runs.coef, [exact_fit(X, Y)[1:]] * 4, rtol=2e-2)
    assert len(set(runs.coef[:, 0].tolist())) == 4


@pytest.mark.slow
def test_float32_arrays_stay_float32_with_x64_on(x64):
    for solver in (least_squares, gradient_descent, sgd):
        fit = solver(jnp.asarray(X, np.float32), jnp.asarray(Y, np.float32), ridge=0.5)
        assert fit.coef.dtype == fit.intercept.dtype == fit.rss.dtype == np.float32


@pytest.mark.slow
def test_a_failure_on_closed_over_arrays_is_flagged_under_jit():
    fit = jax.jit(lambda: least_squares(X, Y * np.nan))()
    assert fit.status == Status.NON_FINITE


@pytest.mark.slow
def test_a_resample_that_loses_a_rare_category_shows_it_in_rank():
    design = np.c_[X[:, 0], np.arange(12) == 0]
    counts = np.random.default_rng(0).multinomial(12, np.ones(12) / 12, 30)
    fits = jax.vmap(lambda w: least_squares(design, Y, weights=w))(jnp.asarray(counts))
    assert fits.rank.tolist() == (2 + (counts[:, 0] > 0)).tolist()
    assert fits.ok.all()
    assert not fits.coef[counts[:, 0] == 0, 1].any()


def outputs(solver, **options):
    def function(X, y, weights, ridge):
        fit = solver(X, y, weights=weights, ridge=ridge, **options)
        return jnp.hstack([fit.intercept, fit.coef, fit.rss])

    return jax.jit(function)


@pytest.mark.parametrize(
    ("shape", "intercept", "outer_mode"),
    [((12, 2), True, "rev"), ((12, 2), False, "fwd"), ((4, 7), True, "fwd")],
)
@pytest.mark.slow
def test_least_squares_has_second_derivatives_in_everything(x64, shape, intercept, outer_mode):
    function = outputs(least_squares, intercept=intercept)
    gradient = jax.jit(jax.grad(lambda *a: function(*a).sum(), (0, 1, 2, 3)))
    arguments = (*map(jnp.asarray, tame(*shape)), 0.7)
    check_grads(gradient, arguments, order=1, modes=[outer_mode], eps=1e-5)


@pytest.mark.parametrize(("ridge", "unit"), [(1e-6, 1), (1.0, 1e3)])
@pytest.mark.slow
def test_a_wide_ridge_fit_has_accurate_derivatives_in_float32(ridge, unit):
    X, y, _ = tame(16, 40)
    X[:, 0] *= unit
    Z = X - X.mean(0)
    expected = Z.T @ np.linalg.inv(Z @ Z.T + ridge * np.eye(16) + 1)
    jacobian = jax.jacobian(lambda y: least_squares(X, y, ridge=ridge).coef)(jnp.asarray(y))
    np.testing.assert_allclose(jacobian, expected, atol=2e-3 * abs(expected).max())


@pytest.mark.parametrize(
    ("name", "columns", "intercept"),
    [
        slow("least_squares", 2, False),
        slow("least_squares", 14, True),
        slow("gd", 2, True),
        slow("path", 2, True),
    ],
)
def test_under_a_ridge_an_episode_with_no_rows_gives_zeros_and_finite_derivatives(
    name, columns, intercept
):
    X, y, _ = tame(12, columns)
    masks = jnp.array([np.ones(12), np.zeros(12)])

    def fit(X, weights, ridge):
        options = dict(weights=weights, intercept=intercept)
        if name == "path":
            return ridge_path(X, y, ridge[None], **options).best
        return ALL[name](X, y, ridge=ridge, **options)

    def loss(X, masks, ridge):
        fits = jax.vmap(fit, (None, 0, None))(X, masks, ridge)
        return fits.coef.sum() + fits.intercept.sum() + fits.rss.sum(), fits

    gradients, fits = jax.jit(jax.grad(loss, (0, 1, 2), has_aux=True))(X, masks, jnp.ones(()))
    assert fits.ok.all()
    assert not np.r_[fits.intercept[1], fits.coef[1], fits.rss[1]].any()
    assert all(np.isfinite(gradient).all() for gradient in gradients)


@pytest.mark.slow
def test_a_ridge_fit_on_every_prefix_keeps_its_digits_in_float32():
    X, y, _ = map(np.float32, tame(40, 20))
    prefixes = jnp.tri(41, 40, -1)
    fits = jax.jit(jax.vmap(lambda mask: least_squares(X, y, weights=mask, ridge=0.1)))(prefixes)
    assert fits.ok.all()
    assert not fits.coef[:2].any()
    for n in range(2, 41):
        assert distance(fits.coef[n], by_svd(X[:n], y[:n], 0.1)) < 1e-5


def test_a_symbolic_number_of_rows_is_refused_in_words():
    (n,) = jax.export.symbolic_shape("n")
    shapes = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in [(n, 3), (n,)]]
    with pytest.raises(JaxregError, match="symbolic shape"):
        jax.export.export(jax.jit(least_squares))(*shapes)


@pytest.mark.parametrize("name", ["least_squares", slow("sgd"), slow("path")])
def test_a_fit_of_device_arrays_passes_a_transfer_guard(name):
    X_, y, weights, key = *map(jnp.asarray, (X, Y, W)), jax.random.key(0)
    solve = ALL.get(name) or (lambda *a, ridge, **k: ridge_path(*a, [ridge], **k).best)
    solve = partial(jaxreg.sgd, key=key) if name == "sgd" else solve
    with jax.transfer_guard("disallow"):
        ok = solve(X_, y, weights=weights, ridge=0.5).ok
    assert ok


@pytest.mark.parametrize("make", [jax.random.PRNGKey, jax.random.key])
@pytest.mark.slow
def test_a_key_of_another_generator_is_a_key(make):
    with jax.default_prng_impl("rbg"):
        np.testing.assert_allclose(sgd(X, Y, key=make(0)).coef, exact_fit(X, Y)[1:], rtol=2e-2)


@pytest.mark.slow
def test_narrowing_keeps_offsets_despite_padding_and_makes_no_feature_of_rounding():
    t, weights = np.r_[1.7e9 + np.arange(11), 0], np.arange(12) < 11
    columns = np.c_[t, np.where(Y.mean() < Y, 0.3, 0.1 + 0.2)]
    fit = jax.jit(lambda y: least_squares(columns, y, weights=weights))(2.0 * np.arange(12))
    np.testing.assert_allclose(fit.coef, [2, 0], rtol=1e-6)


@pytest.mark.slow
def test_another_of_many_solutions_has_no_plausible_derivative(x64):
    X, y, _ = tame(4, 7)
    tangent = jax.jvp(lambda X: gradient_descent(X, y, scale=False), (X,), (X**2,))[1]
    assert np.isnan(tangent.coef).all()


@pytest.mark.slow
def test_the_shortest_solution_of_a_wide_problem_has_the_right_derivative(x64):
    function = outputs(least_squares)
    check_grads(lambda *a: function(*a, 0.0), tuple(map(jnp.asarray, tame(4, 7))), order=1)


@pytest.mark.slow
def test_the_gradient_on_a_balanced_design(x64):
    X, y, _, expected = case_arrays("grad_orthogonal")
    for solver in (least_squares, gradient_descent):
        gradient = jax.grad(lambda X, solver=solver: solver(X, y).coef.sum())(X.astype(float))
        np.testing.assert_allclose(gradient, expected["grad_sum_coef_wrt_X"], atol=1e-12)


@pytest.mark.slow
def test_the_derivative_at_a_zero_weight_is_that_rows_influence(x64):
    w = W * (np.arange(12) > 0)
    A, exact = np.c_[np.ones(12), X], exact_fit(X, Y, w)
    expected = np.linalg.solve(A.T * w @ A, A.T * (Y - A @ exact))
    jacobian = jax.jacrev(outputs(least_squares), 2)(X, Y, w, 0.0)
    np.testing.assert_allclose(jacobian[:3], expected, atol=1e-12)


@pytest.mark.parametrize(
    "options",
    [{}, {"scale": False, "throw": False, "max_steps": 5000}],
)
@pytest.mark.slow
def test_converged_gd_has_the_closed_forms_derivatives(x64, options):
    ours, closed = (
        jax.jit(jax.jacrev(function, (0, 1, 2, 3)))(X, Y, W, 0.7)
        for function in (outputs(gradient_descent, **options), outputs(least_squares))
    )
    for a, b in zip(ours, closed):
        np.testing.assert_allclose(a, b, atol=1e-6)


def test_a_fixed_number_of_steps_is_differentiable_in_the_step_size(x64):
    def final_rss(step_size):
        return gradient_descent(X, Y, step_size=step_size, max_steps=8, throw=False).rss

    expected = (final_rss(0.01 + 1e-8) - final_rss(0.01 - 1e-8)) / 2e-8
    assert jax.jit(jax.grad(final_rss))(0.01) == pytest.approx(expected, rel=1e-5)


@pytest.mark.slow
def test_an_unfinished_run_has_the_derivatives_of_its_own_steps(x64):
    function = outputs(gradient_descent, max_steps=2, throw=False)
    check_grads(function, (*map(jnp.asarray, (X, Y, W)), 0.7), order=1, eps=1e-6)


@pytest.mark.slow
def test_a_failed_fit_has_no_plausible_gradient():
    gradient = jax.grad(
        lambda y, step_size: gradient_descent(X, y, step_size=step_size).rss, (0, 1)
    )
    assert np.isnan(jax.jit(gradient)(Y, 5.0)[0]).all()
    with pytest.raises(JaxregError, match="step_size 5 is above"):
        gradient(Y, 5.0)


@pytest.mark.parametrize(
    ("name", "array"),
    [
        ("least_squares", jnp.asarray),
        ("gd", jnp.asarray),
        ("sgd", np.asarray),
        ("optax", np.asarray),
    ],
)
@pytest.mark.slow
def test_new_values_of_the_same_shape_compile_nothing(name, array):
    def call(seed):
        X, y, w = map(array, tame(13, 9, seed))
        options = {"gd": {"step_size": 0.01 + seed / 1e3}, "sgd": {"key": jax.random.key(seed)}}
        ALL[name](X, y, weights=w, ridge=seed, **options.get(name, {}))

    events = []

    def listen(event, *_, **__):
        events.extend([event] * ("/compile/" in event))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        call(0)
        first = len(events)
        call(1)
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert len(events) == first
    assert first > 0


def products(jaxpr):
    for equation in jaxpr.eqns:
        if equation.primitive.name == "dot_general":
            yield equation
        for value in jax.tree.leaves(list(equation.params.values())):
            if isinstance(value, jax.extend.core.ClosedJaxpr | jax.extend.core.Jaxpr):
                yield from products(getattr(value, "jaxpr", value))


@pytest.mark.parametrize("name", quick_only([*ALL, "rss"], "least_squares", "rss"))
def test_every_matrix_product_on_a_gpu_asks_for_full_precision(accelerator_branches, name):
    def value(X):
        return rss((0.0, jnp.ones(12)), X, X[:, 0]) if name == "rss" else ALL[name](X, X[:, 0]).rss

    found = list(products(jax.make_jaxpr(jax.value_and_grad(value))(jnp.ones((20, 12))).jaxpr))
    assert {e.params["precision"] for e in found} == {(jax.lax.Precision.HIGHEST,) * 2}


@pytest.mark.slow
def test_integer_data_and_many_targets_need_no_promotion():
    integers = jnp.arange(12).reshape(6, 2) ** 2
    targets = jnp.asarray(np.random.default_rng(0).normal(size=(6, 3)))
    for solver in (least_squares, gradient_descent):

        def total(y, solver=solver):
            fit = solver(integers, y, weights=jnp.ones(6, int), ridge=1)
            return predict(fit.params, integers).sum()

        np.testing.assert_allclose(jax.jit(jax.grad(total))(targets), 1, rtol=1e-3)


def collinear():
    return np.c_[X[:, 0], 2 * X[:, 0], np.ones(12)], Y


@pytest.mark.parametrize(
    "fit",
    [
        lambda: least_squares(*collinear()),
        lambda: least_squares(jnp.asarray(collinear()[0]), Y),
        lambda: least_squares(X, np.ones(12), weights=W * (Y.mean() < Y)),
        lambda: least_squares_from_chunks([collinear()]),
        lambda: gradient_descent(*collinear(), history=True),
        lambda: gradient_descent(X, np.ones(12), loss=huber),
        lambda: sgd(*collinear(), history="steps"),
        lambda: jax.vmap(lambda r: gradient_descent(*collinear(), ridge=r))(jnp.arange(2.0)),
        lambda: jax.grad(lambda y: least_squares(collinear()[0], y).rss)(Y),
        lambda: jax.grad(lambda r: gradient_descent(X, Y, ridge=r).rss)(0.0),
        pytest.param(
            lambda: jax.grad(lambda X: least_squares(X, Y[:2], ridge=0.0).coef.sum())(X.T),
            marks=pytest.mark.slow,
        ),
        pytest.param(
            lambda: jax.grad(lambda y: gradient_descent(X, y, loss=huber).coef.sum())(Y),
            marks=pytest.mark.slow,
        ),
    ],
)
@pytest.mark.slow
def test_debug_nans_does_not_trip_on_a_fit_that_succeeds(fit):
    with jax.debug_nans(True):
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(fit()))


def test_a_bad_option_raises_under_grad_where_its_value_is_known():
    with pytest.raises(JaxregError, match="ridge must be"):
        jax.grad(lambda ridge: least_squares(X, Y, ridge=ridge).rss)(-1.0)
