"""Names for arrays by their shapes, for data of `n` rows, `d` columns of `X` and `k` targets.

Each is a NumPy or a JAX array. A type checker takes them all as `Any`.
"""

from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

Number: TypeAlias = Annotated[Any, "()"]
Flag: TypeAlias = Annotated[Any, "(), true or false; it may be traced"]
PerRow: TypeAlias = Annotated[Any, "(n,)"]
PerColumn: TypeAlias = Annotated[Any, "(d,)"]
PerTarget: TypeAlias = Annotated[Any, "(k,)"]
PerVariable: TypeAlias = Annotated[Any, "(d + k,): the columns of X, and then those of y"]
Targets: TypeAlias = Annotated[Any, "(n, k)"]
Slopes: TypeAlias = Annotated[Any, "(d, k)"]
Theta: TypeAlias = Annotated[Any, "(1 + d, k): the intercept, and then the slopes"]
Vector: TypeAlias = Annotated[Any, "one axis, whose length is stated beside it"]
Matrix: TypeAlias = Annotated[Any, "two axes, whose lengths are stated beside it"]
Linear: TypeAlias = Callable[[Any], Any]  # a matrix, as the function that multiplies by it
