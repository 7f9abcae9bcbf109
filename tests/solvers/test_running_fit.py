"""`RunningFit`, against `least_squares` on the same rows and formulas written by hand."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxreg import JaxregError, RunningFit, Status, least_squares
from tests.marks import slow
from tests.oracles import by_svd, distance, tame


def in_batches(X, y, weights=None, cuts=(1, 2, 9), **options):
    fit = RunningFit.empty(X.shape[1], *y.shape[1:], **options)
    for rows in np.split(np.arange(len(X)), cuts):
        fit = fit.update(X[rows], y[rows], None if weights is None else weights[rows])
    return fit


def scanned(Xs, ys, decay=1.0):
    def step(fit, batch):
        return fit.update(*batch, decay=decay), None

    return jax.lax.scan(step, RunningFit.empty(Xs.shape[-1], *ys.shape[2:]), (Xs, ys))[0]


def assert_same(ours, theirs, tolerance=1e-10):
    found, expected = (np.append(*fit.params) for fit in (ours, theirs))
    assert distance(found, expected) < tolerance
    assert ours.rank == theirs.rank
    assert ours.rss == pytest.approx(theirs.rss, rel=10 * tolerance, abs=tolerance)


@pytest.mark.parametrize("ridge", [0.0, 1e-6, 3.0])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["tall", "wide", "collinear", "constant"])
def test_updates_and_merges_give_the_fit_to_the_same_rows(kind, intercept, ridge):
    X, y, weights = tame(12, 30) if kind == "wide" else tame()
    X[:, 1] = {"collinear": 3 * X[:, 0], "constant": 0.1}.get(kind, X[:, 1])
    Y, weights[0] = np.c_[y, y**2], 0
    first, second = (
        in_batches(X[rows], Y[rows], weights[rows], intercept=intercept)
        for rows in (np.s_[:5], np.s_[5:])
    )
    expected = least_squares(X, Y, weights=weights, ridge=ridge, intercept=intercept)
    tolerance = 1e-8
    if kind == "collinear" and ridge:  # rounding X moves the fit by `eps * |X|**2 / ridge`
        tolerance = max(tolerance, float(np.finfo(float).eps * (X * X).sum() / ridge))
    assert_same(first.merge(second).solve(ridge), expected, tolerance)
    assert_same(second.update(X[:5], Y[:5], weights[:5]).solve(ridge), expected, tolerance)


@pytest.mark.parametrize("decay", [0.0, 0.9])
def test_decay_multiplies_the_weights_of_all_earlier_rows(decay):
    X, y, _ = tame(300)
    X += np.arange(300)[:, None]  # the mean keeps moving
    fit = RunningFit.empty(3)
    for rows in np.split(np.arange(300), 150):
        fit = fit.update(X[rows], y[rows], decay=decay)
    weights = np.repeat(decay ** np.arange(150)[::-1], 2)
    assert_same(fit.solve(), least_squares(X, y, weights=weights))


def test_rows_that_are_forgotten_do_not_blur_the_rank():
    X, y, _ = tame(40, 2)
    X[:, 1] = X[:, 0] + 1e-12 * X[:, 1]
    fit = RunningFit.empty(2).update(X, y)
    for _ in range(40):  # as if it had seen 4e13 rows
        fit = fit.merge(fit)
    for _ in range(60):
        fit = fit.update(X, y, decay=0.25)
    assert fit.solve().rank == least_squares(X, y).rank == 3


@pytest.mark.parametrize("intercept", [True, False])
def test_covariance_and_leverage_are_those_of_the_formulas(intercept):
    (X, y, weights), ridge = tame(), np.array([0, 1, 10])
    fit, A = in_batches(X, y, weights, intercept=intercept), np.c_[np.full(40, intercept), X]
    expected = np.linalg.pinv((A.T * weights) @ A + np.diag([0, *ridge]))
    np.testing.assert_allclose(fit.covariance(ridge), expected, atol=1e-14)
    np.testing.assert_allclose(fit.leverage(X, ridge), (A @ expected * A).sum(1))


def test_leverages_sum_to_the_rank_beside_a_large_offset_and_a_repeated_column():
    X, y, _ = tame()
    X = np.c_[X, X[:, 0]] + 1e9
    assert in_batches(X, y).leverage(X).sum() == pytest.approx(4, rel=1e-9)


def test_precision_follows_the_data():
    X, y, _ = tame()
    assert type(in_batches(X, y).solve().coef) is np.ndarray
    on_device = RunningFit.empty(3).update(jnp.asarray(X), y).update(X, y).solve()
    assert (isinstance(on_device.coef, jax.Array), on_device.coef.dtype) == (True, np.float32)


@pytest.mark.parametrize("dtype", [np.float32, slow(np.float64)])
def test_it_is_the_carry_of_a_scan_in_the_datas_precision(x64, strict_promotion, dtype):
    X, y, _ = tame(400)
    Xs, ys = jnp.asarray(X.reshape(200, 2, 3), dtype), jnp.asarray(y.reshape(200, 2), dtype)
    fit = jax.jit(lambda Xs, ys: scanned(Xs, ys).solve())(Xs, ys)
    assert fit.coef.dtype == dtype
    assert_same(jax.device_get(fit), least_squares(X, y), 100 * float(np.finfo(dtype).eps))


@pytest.mark.slow
@pytest.mark.as_users_compile
def test_a_million_single_rows_in_float32_do_not_drift():
    rng, n = np.random.default_rng(0), 1_000_000
    level = rng.integers(0, 2, n)  # equal increments round the same way each time
    X = np.float32(np.c_[1000 + rng.normal(size=n), np.arange(n) / n, level, 1 - level])
    y = np.float32(X[:, :3] @ [1, 2, 3] - 1000 + rng.normal(size=n))
    fit = jax.jit(scanned)(X[:, None], y[:, None])
    ours, exact = jax.device_get(fit.solve()), least_squares(X, y)
    assert ours.rank == exact.rank == 4
    assert distance(ours.coef, exact.coef) < 1e-5
    assert ours.rss == pytest.approx(exact.rss, rel=1e-4)
    assert fit.leverage(X.mean(0, keepdims=True, dtype=float)) == pytest.approx(1 / n, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("noise", [1, 1e-3])
def test_large_batches_keep_the_digits_that_summed_products_lose(noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 3)) @ rng.normal(size=(3, 20)) + noise * rng.normal(size=(4000, 20))
    X[:, 7] = 0
    X, y = np.float32(X), np.float32(X.sum(1) + noise * rng.normal(size=4000))
    fit = jax.jit(scanned)(X.reshape(8, 500, 20), y.reshape(8, 500)).solve()
    condition_number = 50 / noise
    assert distance(fit.coef, by_svd(X, y, 0)) < np.finfo(np.float32).eps * condition_number


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_a_column_whose_squares_leave_the_floats_is_fitted(unit):
    X, y, _ = tame()
    X[:, 0] = np.resize([1, -1], 40)
    fit = RunningFit.empty(3).update(X * [unit, 1, 1], y).solve()
    np.testing.assert_allclose(fit.coef * [unit, 1, 1], least_squares(X, y).coef)


@pytest.mark.parametrize(
    ("start", "given"),
    [(1_760_000_000 * 10**9, np.asarray), slow(1_760_000_000, jnp.asarray)],
    ids=["int64", "int32"],
)
def test_long_integers_keep_their_low_digits_from_batch_to_batch(start, given):
    step, y = np.arange(40)[:, None], np.sin(np.arange(40))
    X = np.c_[start + step, np.full(40, start)]
    first, second = (RunningFit.empty(2).update(given(X[r]), y[r]) for r in np.split(step[:, 0], 2))
    fit = first.merge(second).solve()
    np.testing.assert_allclose(fit.coef, [*least_squares(step, y).coef, 0], rtol=1e-5)


def test_a_numpy_fit_keeps_its_offsets_when_it_moves_to_float32():
    step = np.arange(40)
    seconds, y = 1_760_000_020 + step, 2.0 * step
    fit = RunningFit.empty(1).update(seconds[:20], y[:20]).update(jnp.asarray(seconds[20:]), y[20:])
    assert fit.solve().coef[0] == pytest.approx(2, rel=1e-5)


@pytest.mark.slow
def test_a_float32_fit_stays_so_and_does_not_fit_its_own_rounding(x64):
    level = np.arange(60) % 3
    X, y = np.eye(3)[level], level + np.sin(np.arange(60))
    fit = (
        RunningFit.empty(3).update(jnp.asarray(X, np.float32), y).update(jnp.asarray(X), y).solve()
    )
    assert (fit.coef.dtype, fit.rank) == (np.float32, 3)


def test_a_batch_with_a_nan_is_named_and_leaves_the_fit_as_it_was():
    X, y, _ = tame()
    fit = in_batches(X, y)
    with pytest.raises(JaxregError, match="y holds NaN or inf at row 1"):
        fit.update(X[:2], [1, np.nan])
    assert_same(fit.solve(), least_squares(X, y))


@pytest.mark.slow
def test_under_vmap_each_member_has_its_own_status():
    X, y, _ = map(np.float32, tame(6, 2))
    Xs, weights, decays = np.stack([X] * 5), np.ones((5, 6)), np.ones(5)
    Xs[1, 0, 0], weights[2, 0], decays[3], weights[4] = np.nan, -1, -1, 0

    def one(X, weights, decay):
        fit = RunningFit.empty(2).update(X, y, weights).update(X, y, weights, decay=decay)
        return fit.solve(), fit.covariance(), fit.solve(ridge=1.0)

    fits, covariances, with_a_ridge = jax.jit(jax.vmap(one))(Xs, weights, decays)
    assert (
        fits.status.tolist() == [Status.CONVERGED, Status.NON_FINITE] + [Status.INVALID_INPUT] * 3
    )
    assert distance(fits.coef[0], by_svd(X, y, 0)) < 1e-5
    assert np.isnan(fits.coef[1:]).all()
    assert np.isnan(covariances[1:4]).all()
    assert with_a_ridge.ok[4]
    assert not with_a_ridge.coef[4].any()


@pytest.mark.slow
def test_vmap_alone_batches_a_fit_with_no_intercept():
    X, y, _ = map(np.float32, tame())
    empty = RunningFit.empty(3, intercept=False)
    coefs = jax.vmap(lambda y: empty.update(X, y).solve().coef)(np.stack([y, 2 * y]))
    np.testing.assert_allclose(coefs[1], 2 * least_squares(X, y, intercept=False).coef, rtol=1e-5)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: fit.update([1, 2, 3], [1, 2, 3]), r"3 features; give a single row as X\[None"),
        (lambda fit: fit.update([[1, 2, 3]], [[1, 2]]), "n_targets=None"),
        (lambda fit: fit.update([[1, 2, 3]], [1], [-1]), "weights"),
        (lambda fit: fit.update([[1, 2, 3]], [1], decay=-1), "decay"),
        (lambda fit: fit.merge(RunningFit.empty(3, intercept=False)), "must agree"),
        (lambda fit: fit.solve(), "no rows"),
        (lambda fit: jax.tree.map(lambda a: a[None], fit).solve(), "jax.vmap"),
        (lambda fit: fit.empty(10**6), "limit"),
    ],
)
def test_misuse_is_named(call, words):
    with pytest.raises(JaxregError, match=words):
        call(RunningFit.empty(3))


def outputs_by_hand(X, y, weights, decay, ridge, new):
    """The rows before the third are decayed. With no ridge, it is the shortest solution."""
    weights = weights * jnp.where(np.arange(len(y)) < 2, decay, 1)
    mean, y_mean = (jnp.average(a, 0, weights) for a in (X, y))
    Z = X - mean
    products = (Z.T * weights) @ Z + ridge * jnp.eye(X.shape[1])
    inverse = jnp.linalg.pinv(products, rtol=1e-10, hermitian=True)
    coef = inverse @ (Z.T * weights) @ (y - y_mean)
    to_params = jnp.vstack([-mean, jnp.eye(len(mean))])
    covariance = (to_params @ inverse @ to_params.T).at[0, 0].add(1 / weights.sum())
    A = jnp.column_stack([jnp.ones(len(new)), new])
    rss = weights @ (y - y_mean - Z @ coef) ** 2
    return y_mean - mean @ coef, coef, rss, covariance, (A @ covariance * A).sum(1)


def outputs(X, y, weights, decay, ridge, new):
    empty = RunningFit.empty(X.shape[1])
    fit = empty.update(X[:2], y[:2], weights[:2]).update(X[2:3], y[2:3], weights[2:3], decay=decay)
    fit = fit.merge(empty.update(X[3:], y[3:], weights[3:]))
    solution = fit.solve(ridge)
    return *solution.params, solution.rss, fit.covariance(ridge), fit.leverage(new, ridge)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "ridges", "jacobian"),
    [((12, 3), [0.0, 0.5], jax.jacfwd), ((5, 8), [0.5, 0.0], jax.jacrev)],
)
def test_first_derivatives_are_those_of_the_formulas(
    x64, strict_promotion, shape, ridges, jacobian
):
    X, y, weights = tame(*shape)
    ours, theirs = (jax.jit(jacobian(f, range(6))) for f in (outputs, outputs_by_hand))
    for ridge in ridges:
        arguments = X, y, weights, 0.8, ridge, X[:2] ** 2
        found = ours(*arguments)
        with jax.numpy_rank_promotion("allow"):
            expected = theirs(*arguments)
        for name, a, b in zip(
            ("intercept", "coef", "rss", "covariance", "leverage"), found, expected
        ):
            for argument in range(6):
                if (argument, ridge, shape) != (
                    4,
                    0,
                    (5, 8),
                ):  # the inverse jumps as a ridge appears
                    np.testing.assert_allclose(a[argument], b[argument], atol=1e-9, err_msg=name)


@pytest.mark.slow
def test_the_gradient_of_a_batch_of_scans_in_float32():
    X, y, _ = tame(2 * 70, 3)
    Xs, ys = X.reshape(2, 70, 1, 3), y.reshape(2, 70, 1)

    def ours(X, y, decay):
        return scanned(X, y, decay).solve(0.1).coef

    def theirs(X, y, decay):
        weights = decay ** np.arange(70)[::-1]
        return outputs_by_hand(X[:, 0], y[:, 0], weights, 1, 0.1, X[0])[1]

    def gradient(fit):
        total = jax.grad(lambda *args: (jax.vmap(fit, (0, 0, None))(*args) ** 2).sum(), (0, 1, 2))
        return jax.device_get(jax.jit(total)(Xs, ys, 0.98))

    found = gradient(ours)
    with jax.enable_x64(True):
        expected = gradient(theirs)
    # A decay scales nearly all the products alike, which moves no fit, so its derivative cancels.
    for a, b, tolerance in zip(found, expected, (1e-5, 1e-5, 1e-3)):
        assert distance(a, b) < tolerance


@pytest.mark.slow
def test_with_every_row_masked_a_ridge_fit_has_derivatives_of_zero():
    X, y, _ = map(np.float32, tame(6, 2))

    def total(X, weights):
        return jnp.hstack(RunningFit.empty(2).update(X, y, weights).solve(1.0).params).sum()

    value, gradients = jax.jit(jax.value_and_grad(total, (0, 1)))(X, np.zeros(6))
    assert value == 0
    assert not any(gradient.any() for gradient in gradients)


@pytest.mark.slow
def test_merging_across_a_vmap_gives_each_member_the_whole_fit_and_its_derivatives():
    X, y, _ = map(np.float32, tame())

    @partial(jax.vmap, axis_name="part")
    def coef(X, y):
        return RunningFit.empty(3).update(X, y).merge_across("part").solve().coef

    def first(y):
        coefs = coef(X.reshape(4, 10, 3), y.reshape(4, 10))
        return coefs[2, 0], coefs

    gradient, coefs = jax.jit(jax.grad(first, has_aux=True))(y)
    assert distance(coefs, np.tile(by_svd(X, y, 0), (4, 1))) < 1e-5
    assert distance(gradient, np.linalg.pinv(X - X.mean(0))[0]) < 1e-5


@pytest.mark.parametrize("given", [np.asarray, jnp.asarray])
def test_its_leaves_can_be_saved_and_loaded(tmp_path, given):
    X, y, _ = tame()
    fit = RunningFit.empty(3).update(given(X), y)
    np.savez(tmp_path / "fit.npz", *jax.tree.leaves(fit))
    with np.load(tmp_path / "fit.npz") as stored:
        loaded = jax.tree.unflatten(jax.tree.structure(RunningFit.empty(3)), stored.values())
    np.testing.assert_array_equal(loaded.solve().coef, fit.solve().coef)
