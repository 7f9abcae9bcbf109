"""A design's usable rows as the arrays that the solvers take."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jaxreg.arrays import WithDtypes
from jaxreg.engine import Rows, join
from jaxreg.errors import JaxregError
from jaxreg.tables.design.columns import Roles, check_spellings, open_columns
from jaxreg.tables.design.encode import Column, encode
from jaxreg.tables.design.selection import Design, Part
from jaxreg.tables.reading.table import Format, rows_in_a_chunk

MAX_CELLS = 500_000_000  # in a matrix that is held whole and has indicators: 4 GB


@dataclass(frozen=True)
class Matrix:
    design: Design
    target: str
    terms: list[str]
    intercept: bool
    dtypes: list[Any]  # of the terms and then the target, where they tell the precision
    features: list[Column]  # that new rows need
    encode: Callable[..., np.ndarray]  # for those rows, with the arguments of `encode.encode`
    rows: Any = None  # this and the rest are None unless it is loaded
    index: pd.Index | None = None
    clusters: np.ndarray | None = None  # each row's, numbered from 0

    def for_a_solver(self, rows: Rows) -> Rows:
        """A solver needs a column, and one of zeros changes nothing."""
        if not self.terms:
            return rows._replace(X=np.zeros((len(rows.y), 1)))
        return rows._replace(X=WithDtypes(rows.X, self.dtypes[:-1]))


def plain_matrix(design: Design) -> Matrix:
    """A term for each column of numbers, and for each level of text. It is not loaded yet."""
    design.find_levels()
    features = design.features
    if not features:
        reasons = [f"; {name!r} is left out ({why})" for name, why in design.left_out.items()]
        raise JaxregError("there is no feature to fit on" + "".join(reasons))
    dtypes = [design.dtype_of(feature) for feature in features for _ in feature.terms]
    return Matrix(
        design=design,
        target=design.target.name,
        terms=[term for feature in features for term in feature.terms],
        intercept=design.intercept,
        dtypes=[*dtypes, design.dtype_of(design.target)],
        features=features,
        encode=encode,
    )


def blocks(matrix: Matrix) -> Iterator[tuple[Rows, Part]]:
    """The usable rows of a plain matrix, a few at a time."""
    size = rows_in_a_chunk(len(matrix.terms))
    for chunk in matrix.design.usable():
        for start in range(0, len(chunk.y), size):
            part = chunk.take(np.s_[start : start + size])
            X = encode(matrix.features, part.values, matrix.design.table)
            yield Rows(X, part.y.to_numpy(), weights_of(part)), part._replace(values=[])


def load(matrix: Matrix) -> Matrix:
    widest = max(matrix.features, key=lambda feature: len(feature.levels))
    if widest.levels and matrix.design.tally.n_rows * len(matrix.terms) > MAX_CELLS:
        raise JaxregError(
            f"with the {len(widest.levels):,} levels of column {widest.name!r}, the matrix is "
            f"over the limit of {MAX_CELLS:,} cells; name it in the exclude option, or fit a "
            "file with the stream option"
        )
    rows, parts = zip(*blocks(matrix))
    index = parts[0].y.index.append([part.y.index for part in parts[1:]])
    labels = None if parts[0].clusters is None else pd.concat(part.clusters for part in parts)
    return replace(matrix, rows=join(rows), index=index, clusters=numbered(labels, matrix.design))


def load_columns(data: Any, target: str, features: list[str] | None, form: Format) -> Matrix:
    columns = open_columns(data, Roles(target), features, replace(form, stream=False))
    return load(plain_matrix(Design(columns, intercept=True)))


def weights_of(part: Part) -> np.ndarray | None:
    return None if part.weights is None else part.weights.to_numpy()


def numbered(clusters: pd.Series | None, design: Design) -> np.ndarray | None:
    if clusters is None:
        return None
    numbers, labels = pd.factorize(clusters)
    column = design.cluster
    if isinstance(column, Column) and not design.survey.columns[column.position].as_levels:
        check_spellings(column.name, labels)
    return numbers
