"""`fit` and `predict` beside pandas with statsmodels: python benchmarks/tables.py"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from common import describe_machine  # isort: skip

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from peers import beside_the_fastest, peers_header

import jaxreg

FORMULA = "y ~ x0 * x1 + np.log(size) + C(town)"
SCRIPT = """
import sys, pandas, statsmodels.api as sm
table = pandas.get_dummies(pandas.read_csv(sys.argv[1]), drop_first=True, dtype=float)
print(sm.OLS(table.y, sm.add_constant(table.drop(columns="y"))).fit().summary())
"""


def table_of(n_rows):
    rng = np.random.default_rng(0)
    means = np.repeat([50, 0], 4)  # columns of both signs cost the search for totals more
    table = pd.DataFrame(rng.normal(means, 20, (n_rows, 8)).round(3)).add_prefix("x")
    table["size"], table["town"] = rng.integers(1, 500, n_rows), rng.choice([*"ABCDE"], n_rows)
    return table.assign(y=(table.x0 + rng.normal(size=n_rows)).round(2))


def by_statsmodels(table):
    table = pd.get_dummies(table.dropna(), drop_first=True, dtype=float)
    fit = sm.OLS(table.y, sm.add_constant(table.drop(columns="y"))).fit()
    return fit.params, fit.bse


def by_jaxreg(data):
    model = jaxreg.fit(data, "y")
    return model.coef, model.stderr


def race_on_a_file(job, table, **spelling):
    def reading_by(engine):
        return lambda: by_statsmodels(pd.read_csv(path, engine=engine, **spelling))

    peers = {"pandas, statsmodels": reading_by("c"), "pyarrow, statsmodels": reading_by("pyarrow")}
    table.to_csv(path, index=False, **spelling)
    beside_the_fastest(job, lambda: by_jaxreg(path), peers)


def whole_process(*arguments):
    return partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)


describe_machine("jaxreg", "pandas", "statsmodels", "formulaic")
peers_header()
small, large = table_of(1000), table_of(500_000)
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "table.csv")
    race_on_a_file("A CSV of 500,000 rows", large)
    race_on_a_file("The same with decimal commas", large, sep=";", decimal=",")
    race_on_a_file("A CSV of 30,000 rows", table_of(30_000))
    race_on_a_file("A CSV of 1,000 rows", small)
    beside_the_fastest(
        "`jaxreg fit` on it, the whole process",
        whole_process("-m", "jaxreg", "fit", path, "--target", "y"),
        {"pandas, statsmodels": whole_process("-c", SCRIPT, path)},
    )
beside_the_fastest(
    "A formula on 500,000 rows",
    lambda: jaxreg.fit(large, formula=FORMULA).stderr,
    {"statsmodels": lambda: smf.ols(FORMULA, large).fit().bse},
)
one_row, all_columns = small[:1], "y ~ " + " + ".join(small.columns[:-1])
for job, ours, formula in [
    ("Predicting one row", jaxreg.fit(small, "y"), all_columns),
    ("Predicting one row by a formula", jaxreg.fit(small, formula=FORMULA), FORMULA),
]:
    theirs = partial(smf.ols(formula, small).fit().predict, one_row)
    beside_the_fastest(job, partial(ours.predict, one_row), {"statsmodels": theirs})
