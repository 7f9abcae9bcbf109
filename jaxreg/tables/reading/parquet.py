"""A Parquet file as a table. An index that pandas saved with a name is one of its columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from jaxreg.errors import import_extra
from jaxreg.tables.progress import progress_bar
from jaxreg.tables.reading.frames import as_chunk, table_of
from jaxreg.tables.reading.source import Source
from jaxreg.tables.reading.table import Format, Table, rows_in_a_chunk

STREAM_CELLS = 50_000_000  # beyond which a file is read in chunks


def open_parquet(source: Source, form: Format) -> Table:
    parquet = import_extra("pyarrow.parquet", "files")
    with parquet.ParquetFile(source.path) as file:
        n, names = file.metadata.num_rows, list(_to_pandas(file.schema_arrow.empty_table(), 0))
        streamed = n * len(names) > STREAM_CELLS if form.stream is None else form.stream
        if not streamed:
            return table_of(names, _to_pandas(file.read(), 0))

    def chunks() -> Iterator[pd.DataFrame]:
        done = 0
        with (
            source.reading(),
            parquet.ParquetFile(source.path) as file,
            progress_bar("Reading", long=True, total=n) as show,
        ):
            for batch in file.iter_batches(rows_in_a_chunk(len(names))):
                yield as_chunk(_to_pandas(batch, done).set_axis(range(done, done + len(batch))))
                done += len(batch)
                show(done)

    return Table([str(name) for name in names], chunks, streamed=True)


def _to_pandas(part: Any, first_row: int) -> pd.DataFrame:
    frame = part.to_pandas(integer_object_nulls=True)
    for index in (part.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"] is not None:  # a range, stored as its rule
            rows = first_row + np.arange(len(frame))
            frame.index = pd.Index(index["start"] + index["step"] * rows, name=index["name"])
    named = [name for name in frame.index.names if name is not None and name not in frame]
    return frame.reset_index(named) if named else frame
