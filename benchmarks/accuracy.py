"""Correct digits on NIST's reference data sets: python benchmarks/accuracy.py FOLDER

FOLDER holds the original .dat files for linear least squares, from https://www.itl.nist.gov/div898/strd/
"""

import re
import sys
import warnings
from pathlib import Path

from common import describe_machine, header, row  # isort: skip

import jax
import jax.numpy as jnp
import lineax
import numpy as np
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression

import jaxreg


def read(path):
    """The design with any column of ones, y, the certified parameters, and whether it has ones."""
    text = path.read_text()
    certified = dict(re.findall(r"^\s*B(\d+)\s+(\S+)\s+\S+\s*$", text, re.MULTILINE))
    first, last = map(int, re.search(r"Data\s+\(lines (\d+) to (\d+)\)", text).groups())
    data = np.loadtxt(text.splitlines()[first - 1 : last])
    powers = np.array([int(k) for k in certified])
    A = data[:, 1:] ** powers if data.shape[1] == 2 else np.c_[np.ones(len(data)), data[:, 1:]]
    return A, data[:, 0], np.array([float(b) for b in certified.values()]), "0" in certified


def by_jaxreg(A, y, ones):
    fit = jaxreg.least_squares(A[:, int(ones) :], y, intercept=ones)
    return np.hstack(fit.params)[1 - ones :]


def by_sklearn(A, y, ones, **options):
    model = LinearRegression(fit_intercept=ones, **options).fit(A[:, int(ones) :], y)
    return np.r_[model.intercept_, model.coef_][1 - ones :]


def by_lineax(A, y, _):
    operator = lineax.MatrixLinearOperator(jnp.asarray(A))
    return lineax.linear_solve(operator, jnp.asarray(y), lineax.QR()).value


SOLVERS = {
    "jaxreg": by_jaxreg,
    "NumPy": lambda A, y, _: np.linalg.lstsq(A, y)[0],
    "scikit-learn": by_sklearn,
    "scikit-learn, `tol=eps`": lambda *data: by_sklearn(*data, tol=np.finfo(float).eps),
    "statsmodels, QR": lambda A, y, _: sm.OLS(y, A).fit(method="qr").params,
    "`jnp.linalg.lstsq`": lambda A, y, _: jnp.linalg.lstsq(A, y)[0],
    "lineax, QR": by_lineax,
}


def digits(estimate, certified):
    """Of the worst parameter. NIST certifies 15."""
    return max(0, -np.log10(max(np.abs(np.asarray(estimate) / certified - 1).max(), 1e-15)))


if __name__ == "__main__":
    files = sorted(Path(sys.argv[1]).glob("*.dat")) if len(sys.argv) == 2 else []
    if not files:
        sys.exit(__doc__)
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_platforms", "cpu")  # where the NumPy peers run
    warnings.simplefilter("ignore")  # some peers warn of Filip's condition number
    describe_machine("jax", "numpy", "scikit-learn", "statsmodels", "lineax")
    header("Data set", *SOLVERS)
    for path in files:
        A, y, certified, ones = read(path)
        row(
            path.stem,
            *(f"{digits(solve(A, y, ones), certified):.1f}" for solve in SOLVERS.values()),
        )
