"""Files and DataFrames in, named results out."""

from jaxreg.tables.fitting import compare, fit
from jaxreg.tables.model import Model

__all__ = ["Model", "compare", "fit"]
