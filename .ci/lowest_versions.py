"""Print pip constraints that hold each dependency to the lowest version that jaxreg declares."""

import tomllib
from pathlib import Path

# The oldest typer and matplotlib use names that these have since deprecated, and the tests make
# every warning an error.
OF_THEIR_TIME = ["click<8.3", "pyparsing<3.3"]

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
groups = [project["dependencies"], *project["optional-dependencies"].values()]
lowest = [each.replace(">=", "==") for group in groups for each in group if ">=" in each]
print(*lowest, *OF_THEIR_TIME, sep="\n")
