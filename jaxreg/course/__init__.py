"""What the lessons and the homework need from jaxreg, and what hands them out and grades them."""

from jaxreg.course.marking import mark
from jaxreg.course.own_table import all_numbers, two_columns
from jaxreg.errors import WrongAnswerError

__all__ = ["WrongAnswerError", "all_numbers", "mark", "two_columns"]
