"""Data to practise on."""

from pathlib import Path

import numpy as np
import pandas as pd

from jaxreg.errors import JaxregError
from jaxreg.loss import Params

__all__ = ["load_startups", "make_problem"]


def load_startups() -> pd.DataFrame:
    """Fifty invented companies, with the means and covariance of the "50 Startups" table.

    >>> load_startups().shape
    (50, 5)
    """
    in_wheel = Path(__file__).with_name("startups.csv")
    in_checkout = Path(__file__).parents[1] / "data" / "startups.csv"
    return pd.read_csv(in_wheel if in_wheel.exists() else in_checkout)


def make_problem(
    n_rows: int = 100,
    n_features: int = 1,
    *,
    noise: float = 1.0,
    condition_number: float | None = None,
    seed: int = 0,
) -> tuple[np.ndarray, np.ndarray, Params]:
    """Random `X` and `y`, and the `Params` that made `y` before the noise was added.

    Args:
        n_rows: The rows of `X` and `y`.
        n_features: The columns of `X`.
        noise: The standard deviation of the Gaussian noise in `y`.
        condition_number: That of the Hessian of the RSS. It comes from correlation between the
            columns, which scaling does not remove. Unset, they are independent.
        seed: The same one gives the same data.

    >>> X, y, truth = make_problem(200, 3, condition_number=50)
    >>> X.shape, truth.coef.shape
    ((200, 3), (3,))
    """
    if n_rows < 1 or n_features < 1 or not noise >= 0:
        raise JaxregError("n_rows and n_features must be positive, and noise not negative")
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_features))
    if condition_number is not None:
        if not (1 <= condition_number <= 1e12 and 1 < n_features < n_rows):
            raise JaxregError(
                "condition_number must be from 1 to 1e12, and needs 1 < n_features < n_rows"
            )
        from scipy.stats import random_correlation  # slow to import

        spectrum = np.geomspace(1, condition_number, n_features)
        correlation = random_correlation.rvs(spectrum / spectrum.mean(), random_state=rng, tol=1e-9)
        X = np.linalg.qr(X - X.mean(0)).Q @ np.linalg.cholesky(correlation).T * n_rows**0.5
    truth = Params(rng.standard_normal(), rng.standard_normal(n_features))
    return X, truth.intercept + X @ truth.coef + noise * rng.standard_normal(n_rows), truth
