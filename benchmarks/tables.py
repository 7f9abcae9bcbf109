"""`fit` and `predict` beside pandas with statsmodels: python benchmarks/tables.py"""

import tempfile
from functools import partial
from pathlib import Path

from common import describe_machine, header, row, timed  # isort: skip

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

import jaxreg

FORMULA = "y ~ x0 * x1 + np.log(size) + C(town)"


def table_of(n_rows):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(50, 20, (n_rows, 8)).round(3)).add_prefix("x")
    table["size"], table["town"] = rng.integers(1, 500, n_rows), rng.choice([*"ABCDE"], n_rows)
    return table.assign(y=(table.x0 + rng.normal(size=n_rows)).round(2))


def by_statsmodels(table):
    table = pd.get_dummies(table.dropna(), drop_first=True, dtype=float)
    fit = sm.OLS(table.y, sm.add_constant(table.drop(columns="y"))).fit()
    return fit.params, fit.bse


def by_jaxreg(data):
    model = jaxreg.fit(data, "y")
    return model.coef, model.stderr


def race(job, ours, theirs):
    (*_, our_seconds), (*_, their_seconds) = timed(ours), timed(theirs)
    row(job, f"{our_seconds:.2g}", f"{our_seconds / their_seconds:.2f}×")


def race_on_a_file(job, table, na_rep="", **spelling):
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "table.csv"), index=False, na_rep=na_rep, **spelling)
        race(job, lambda: by_jaxreg(path), lambda: by_statsmodels(pd.read_csv(path, **spelling)))


describe_machine("jaxreg", "pandas", "statsmodels", "formulaic")
header("Job", "Seconds", "Over pandas and statsmodels")
european = dict(sep=";", decimal=",")
small, large = table_of(1000), table_of(500_000)
with_gaps = large.assign(x1=large.x1.mask(large.index % 50 == 7))
race_on_a_file("A CSV of 500,000 rows", large)
race_on_a_file("With decimal commas", large, **european)
race_on_a_file("With decimal commas, and NA in a column", with_gaps, na_rep="NA", **european)
race_on_a_file("1,000 rows with decimal commas", small, **european)
race("A DataFrame of 500,000 rows", lambda: by_jaxreg(large), lambda: by_statsmodels(large))
race(
    "A formula on it",
    lambda: jaxreg.fit(large, formula=FORMULA).stderr,
    lambda: smf.ols(FORMULA, large).fit().bse,
)

one_row, all_columns = small[:1], "y ~ " + " + ".join(small.columns[:-1])
for job, ours, formula in [
    ("Predicting one row", jaxreg.fit(small, "y"), all_columns),
    ("Predicting one row by a formula", jaxreg.fit(small, formula=FORMULA), FORMULA),
]:
    theirs = smf.ols(formula, small).fit()
    race(job, partial(ours.predict, one_row), partial(theirs.predict, one_row))
