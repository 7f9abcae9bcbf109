"""Files and DataFrames in, named results out."""

from jaxreg.tables.comparing import compare
from jaxreg.tables.fitting import fit
from jaxreg.tables.results.anova import anova
from jaxreg.tables.results.model import Model

__all__ = ["Model", "anova", "compare", "fit"]
