"""Files and DataFrames in, named results out."""

from jaxreg.tables.anova import anova
from jaxreg.tables.comparing import compare
from jaxreg.tables.fitting import fit
from jaxreg.tables.model import Model

__all__ = ["Model", "anova", "compare", "fit"]
