"""Run outside the checkout, where jaxreg is installed with no extras."""

import sys
from pathlib import Path

import jaxreg

assert Path(jaxreg.__file__).is_relative_to(sys.prefix)
assert Path(jaxreg.__file__).with_name("py.typed").exists()
assert (
    round(jaxreg.fit(jaxreg.datasets.load_startups(), "Profit", ["R&D Spend"]).intercept) == 49033
)

assert not list(Path(jaxreg.__file__).parent.rglob("solutions"))

for extra, use in [
    ("optax", lambda: jaxreg.optax_descent([1, 2], [1, 2], None)),
    ("sklearn", lambda: jaxreg.sklearn),
    ("formulas", lambda: jaxreg.fit("table.csv", formula="y ~ x")),
    ("files", lambda: jaxreg.fit("table.xlsx", "y")),
    ("files", lambda: jaxreg.fit("table.parquet", "y")),
]:
    try:
        use()
        message = "no error"
    except jaxreg.JaxregError as error:
        message = str(error)
    assert f'pip install ".[{extra}]"' in message, message
print("The install works, and each missing extra says how to get it.")
