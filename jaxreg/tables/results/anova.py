"""Do the terms that a larger model adds explain more than chance would?"""

from itertools import pairwise

import numpy as np
import pandas as pd

from jaxreg.errors import JaxregError
from jaxreg.tables.results.hypotheses import added_directions, are_nested, f_test
from jaxreg.tables.results.model import Model


def anova(*models: Model) -> pd.DataFrame:
    """F tests of nested models, each against the one before, as a DataFrame.

    A row has `df_resid`, `rss`, the falls in them (`df_diff`, `ss_diff`), `F` and `p`. The noise is
    estimated from the largest model, and if its errors are robust or clustered the tests are Wald
    tests with its covariance. `.attrs["notes"]` says why any is NaN.

    Args:
        *models: Results of `fit`, from the smallest to the largest, with the same rows, target and
            weights. Each must be able to fit all that the one before can.

    >>> from jaxreg import fit
    >>> table = pd.DataFrame({"a": [0, 1, 2, 3], "b": [0, 1, 1, 0], "y": [0, 3, 5, 3]})
    >>> anova(fit(table, "y", ["a"]), fit(table, "y")).F.round(1).tolist()
    [nan, 13.9]
    """
    if len(models) < 2 or not all(isinstance(model, Model) for model in models):
        raise JaxregError(
            "anova takes two or more results of fit, from the smallest to the largest"
        )
    largest = models[-1]
    for number, model in enumerate(models):
        _check_comparable(model, largest, number)

    inferences = [model._inference for model in models]
    table = pd.DataFrame(
        {
            "df_resid": [model.n_rows - int(model.solution.rank) for model in models],
            "rss": [model.rss for model in models],
        }
    ).rename_axis("model")
    table["df_diff"] = (table.df_resid.shift() - table.df_resid).fillna(0).astype(int)
    table["ss_diff"] = table.rss.shift() - table.rss
    tests, notes = [(np.nan, np.nan)], []
    for number, (smaller, larger) in enumerate(pairwise(inferences), start=1):
        if not are_nested(smaller, larger):
            raise JaxregError(
                f"model {number} cannot fit all that model {number - 1} can, so they are not "
                "nested; list them from the smallest to the largest, or compare their aic"
            )
        directions = added_directions(smaller, larger, within=inferences[-1])
        test = f_test(inferences[-1], directions)
        tests.append((test.statistic, test.p_value))
        if test.why_not:
            notes.append(f"Model {number} has no F test: {test.why_not}.")
    table[["F", "p"]] = tests
    table.attrs["notes"] = notes
    return table


def _check_comparable(model: Model, largest: Model, number: int) -> None:
    if model._inference.ridge:
        raise JaxregError(f"model {number} has a ridge, to which F tests do not apply")
    if not model.weights.index.equals(largest.weights.index):
        raise JaxregError(
            f"model {number} and the last were fitted to different rows ({model.n_rows:,} and "
            f"{largest.n_rows:,}); first drop the rows that lack a value in any of their columns"
        )
    if not np.array_equal(model._inference.rows.y, largest._inference.rows.y):
        raise JaxregError(f"model {number} and the last have different targets, or different rows")
    if not model.weights.equals(largest.weights):
        raise JaxregError(f"model {number} and the last have different weights")
