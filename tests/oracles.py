"""Answers that do not come from jaxreg, and the data that tests share."""

import json
from fractions import Fraction
from pathlib import Path

import jax
import numpy as np
import optax
import pandas as pd

import jaxreg

ROOT = Path(__file__).parents[1]
CASES_FOLDER = ROOT / "tests" / "cases"
CASES = {
    case["name"]: case for case in json.loads((CASES_FOLDER / "cases.json").read_text("utf-8"))
}
REAL_FILES = [
    "mtcars.csv",
    "airquality.csv",
    "Advertising.csv",
    "Auto.csv",
    "winequality-red.csv",
    "Concrete_Data.xlsx",
    "penguins.csv",
    "azodyn.csv",
]
NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NIST += [f"Wampler{i}" for i in range(1, 6)]


def sgd(X, y, **options):
    return jaxreg.sgd(X, y, **{"key": jax.random.key(0), **options})


LBFGS = optax.lbfgs()


def lbfgs(X, y, **options):
    return jaxreg.optax_descent(X, y, LBFGS, **options)


SOLVERS = {
    "least_squares": jaxreg.least_squares,
    "gd": jaxreg.gradient_descent,
    "cg": jaxreg.conjugate_gradient,
    "sgd": sgd,
    "optax": lbfgs,
}


def exact_fit(X, y, weights=None, ridge=0.0, intercept=True):
    """[intercept, *coef] from the normal equations in rational arithmetic."""
    rows = [[Fraction(1)] * intercept + list(map(Fraction, row)) for row in X.tolist()]
    rows = [[*row, Fraction(value)] for row, value in zip(rows, y.tolist())]
    w = [1] * len(rows) if weights is None else list(map(Fraction, weights.tolist()))
    p = len(rows[0]) - 1
    A = [[sum(v * r[i] * r[j] for v, r in zip(w, rows)) for j in range(p + 1)] for i in range(p)]
    for i in range(intercept, p):
        A[i][i] += Fraction(ridge)
    for i in range(p):
        A[i] = [a / A[i][i] for a in A[i]]
        A = [row if row is A[i] else [a - row[i] * b for a, b in zip(row, A[i])] for row in A]
    return np.array([0.0] * (not intercept) + [float(row[-1]) for row in A])


def by_svd(X, y, ridge, weights=None):
    """The coefficients `V diag(s / (s**2 + ridge)) U' y` of the centred rows, in float64."""
    w = np.ones(len(X)) if weights is None else np.float64(weights)
    X, y = ((np.sqrt(w) * (a - np.average(a, 0, w)).T).T for a in (np.float64(X), np.float64(y)))
    U, s, Vt = np.linalg.svd(X, full_matrices=False)
    kept = s > 1e-13 * s[0]
    return (Vt[kept].T * (s[kept] / (s[kept] ** 2 + ridge))) @ (U[:, kept].T @ y)


def distance(values, truth):
    return np.linalg.norm(np.float64(values) - truth) / np.linalg.norm(truth)


def flat(fit):
    return np.r_[np.asarray(fit.intercept), np.asarray(fit.coef)]


def digits(values, truth):
    return -np.log10(max(np.abs(np.asarray(values) / truth - 1).max(), 1e-15))


def tame(n=40, d=3, seed=0):
    """X, y and weights with nothing awkward about them."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) * np.linspace(1, 3, d) + 1
    y = 2 + X @ np.linspace(1, 2, d) + rng.normal(size=n)
    return X, y, rng.uniform(0.5, 2, n)


def case_arrays(name):
    case = CASES[name]
    table = pd.read_csv(CASES_FOLDER / case["file"])
    options = dict(case["options"])
    if options["weights"]:
        options["weights"] = table.pop(options["weights"]).to_numpy()
    y = table.pop("y").to_numpy()
    return table.to_numpy(), y, options, case.get("expected")


def nist(reference, name):
    certified = json.loads((reference / "nist" / "certified.json").read_text("utf-8"))[name]
    table = np.loadtxt(reference / "nist" / f"{name}.csv", delimiter=",", skiprows=1)
    X, degree = table[:, 1:], certified["degree"]
    return X ** np.arange(1, degree + 1) if degree else X, table[:, 0], certified


def real_entry(reference, name):
    index = json.loads((reference / "real" / "index.json").read_text(encoding="utf-8"))
    return next(entry for entry in index if entry["file"] == name)


def startups():
    table = jaxreg.datasets.load_startups()
    return table["R&D Spend"].to_numpy(), table["Profit"].to_numpy()


def by_length(*columns):
    return [column / np.linalg.norm(column) for column in columns]
