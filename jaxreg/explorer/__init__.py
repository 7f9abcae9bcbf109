"""A live page on which to try descents, with their theory, on one feature and one target."""

from jaxreg.explorer.page import Explorer, explore

__all__ = ["Explorer", "explore"]
