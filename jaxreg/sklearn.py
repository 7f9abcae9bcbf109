"""jaxreg as a scikit-learn regressor."""

from typing import Any, Self

import jax
import numpy as np

from jaxreg.arrays import ArrayLike, WithDtypes, as_array, check_indexes, column_dtypes, unmasked
from jaxreg.engine import checks, extend
from jaxreg.errors import JaxregError, import_extra
from jaxreg.loss import Params, predict
from jaxreg.solvers import RunningFit, Solution
from jaxreg.tables.fitting import SOLVERS

import_extra("sklearn", "sklearn")

from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin  # noqa: E402
from sklearn.utils.metaestimators import available_if  # noqa: E402
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data  # noqa: E402

__all__ = ["JaxRegressor"]

MAX_SUMMARISED = 256  # features and targets, up to which `fit` keeps what `partial_fit` needs


class JaxRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Linear regression as a scikit-learn estimator. It needs the `sklearn` extra.

    It passes `check_estimator`, but for one check with SGD, which stops before weighted and
    repeated rows agree to seven digits.

    Args:
        solver: "least_squares", "gradient_descent", "sgd" or "conjugate_gradient".
        ridge: As for `least_squares`.
        fit_intercept: Whether to fit an intercept.
        solver_options: A dictionary of further arguments for the solver.
        random_state: The seed of SGD.

    Attributes:
        coef_: The coefficients. As in scikit-learn, there is a row for each target.
        intercept_: The intercept, or one for each target.
        solution_: The solver's own result.

    >>> JaxRegressor().fit([[0], [1], [2]], [1, 3, 5]).predict([[3]])
    array([7.])
    """

    def __init__(
        self,
        solver: str = "least_squares",
        *,
        ridge: ArrayLike = 0.0,
        fit_intercept: bool = True,
        solver_options: dict[str, Any] | None = None,
        random_state: Any = 0,
    ):
        self.solver = solver
        self.ridge = ridge
        self.fit_intercept = fit_intercept
        self.solver_options = solver_options
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Fit these rows alone, and return the estimator.

        Args:
            X, y: As for `least_squares`.
            sample_weight: What each row's squares are multiplied by.
        """
        X, y, options = self._arguments(X, y, sample_weight, reset=True)
        if self.solver == "sgd":
            seed = check_random_state(self.random_state).randint(2**31 - 1)
            options.setdefault("key", jax.random.key(seed))
        solution, running = SOLVERS[self.solver](X, y, **options), None
        if self._has_a_closed_form() and self.n_features_in_ + y[0].size <= MAX_SUMMARISED:
            running = extend(
                RunningFit, X, y, options.get("weights"), options["intercept"], throw=False
            )
        return self._keep(solution, running)

    def _has_a_closed_form(self) -> bool:
        return self.solver == "least_squares"

    @available_if(_has_a_closed_form)
    def partial_fit(self, X: ArrayLike, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Fit these rows with all the earlier ones, back to and including those of the last `fit`.

        Only the closed form has it. With over 256 features and targets, `fit` keeps no summary of
        its rows, so use this from the first batch on.

        Args:
            X, y, sample_weight: As for `JaxRegressor.fit`.
        """
        is_first, running = not hasattr(self, "solution_"), getattr(self, "_running", None)
        if running is None and not is_first:
            raise JaxregError(
                "this regressor kept no summary of its rows, as `fit` does only up to "
                f"{MAX_SUMMARISED} features and targets; use partial_fit from the first batch on"
            )
        X, y, options = self._arguments(X, y, sample_weight, reset=is_first)
        if running is not None and running.intercept != options["intercept"]:
            raise JaxregError("fit_intercept cannot change between calls of partial_fit")
        running = extend(running or RunningFit, X, y, options.get("weights"), options["intercept"])
        return self._keep(running.solve(options["ridge"], options.get("throw", True)), running)

    def _keep(self, solution: Solution, running: RunningFit | None) -> Self:
        self.solution_, self._running = solution, running
        self.intercept_, self.coef_ = solution.intercept, solution.coef.T
        return self

    def _arguments(
        self, X: Any, y: Any, sample_weight: ArrayLike | None, reset: bool
    ) -> tuple[Any, Any, dict[str, Any]]:
        """For the solver, once scikit-learn has checked them."""
        checks.check_choice("solver", self.solver, SOLVERS)
        check_indexes(X=X, y=y, sample_weight=sample_weight)
        dtypes, options = column_dtypes(X), self._options()
        X, y = validate_data(
            self, unmasked(X), unmasked(y), reset=reset, multi_output=True, y_numeric=True
        )
        if sample_weight is not None:
            if "weights" in options:
                raise JaxregError("give sample_weight or weights in solver_options, not both")
            weights = as_array("sample_weight", sample_weight)
            options["weights"] = weights if weights.ndim else np.full(len(y), weights)
        return WithDtypes(X, dtypes), y, options

    def _options(self) -> dict[str, Any]:
        """A parameter that is left at its default gives way to `solver_options`."""
        options = dict(self.solver_options or {})
        parameters = {"ridge": (self.ridge, 0.0), "intercept": (self.fit_intercept, True)}
        for name, (own, default) in parameters.items():
            used = options.setdefault(name, own)
            if not (np.array_equal(own, default) or np.array_equal(own, used)):
                raise JaxregError(f"{name} is set both as a parameter and in solver_options")
        return options

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The fitted values.

        Args:
            X: Rows with the columns that were fitted.
        """
        check_is_fitted(self)
        X = validate_data(self, unmasked(X), reset=False)
        return np.asarray(predict(Params(self.intercept_, self.coef_.T), X))

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R² of the predictions for these rows.

        Args:
            X, y, sample_weight: As for `JaxRegressor.fit`.
        """
        check_indexes(X=X, y=y, sample_weight=sample_weight)
        return super().score(X, unmasked(y), sample_weight=unmasked(sample_weight))
