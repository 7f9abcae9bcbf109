"""Where a file's bytes come from, and what to say when they cannot be read."""

import contextlib
import csv
import io
import lzma
import os
import shutil
import sys
import tarfile
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from pandas.io.common import get_handle, infer_compression

from jaxreg.errors import JaxregError
from jaxreg.tables.reading.table import Format

STANDARD_INPUT = "-"
TYPICAL_COMPRESSION = 5  # how many times smaller a table of text gets
_UNREADABLE = (OSError, ValueError, LookupError, EOFError, ImportError, csv.Error)
_CORRUPT = (zipfile.BadZipFile, tarfile.TarError, lzma.LZMAError, zlib.error)


class Source:
    """A file that can be read many times. A pipe cannot, so it is copied first."""

    def __init__(self, name: str | os.PathLike):
        self.path = Path(name).expanduser()
        self.name = repr(str(self.path))
        self.compression = infer_compression(str(self.path), "infer")
        if str(name) == STANDARD_INPUT:
            self.name = "standard input"
            self._copy(sys.stdin.buffer)
        elif self.path.is_fifo():
            with self.path.open("rb") as pipe:
                self._copy(pipe)

    def _copy(self, pipe: BinaryIO) -> None:
        with tempfile.NamedTemporaryFile(suffix=self.path.suffix, delete=False) as copy:
            self.path = Path(copy.name)
            weakref.finalize(self, self.path.unlink)
            shutil.copyfileobj(pipe, copy)

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    @property
    def likely_text_size(self) -> int:
        return self.size * TYPICAL_COMPRESSION if self.compression else self.size

    @contextlib.contextmanager
    def open_text(self, form: Format, width: int = 0) -> Iterator[tuple[Iterable[str], BinaryIO]]:
        """The lines, and the stored bytes, whose position shows the progress."""
        with (
            self.reading(),
            self.path.open("rb") as stored,
            get_handle(stored, "rb", compression=self.compression, is_text=False) as unpacked,
            io.TextIOWrapper(unpacked.handle, form.encoding) as text,
        ):
            blank = " " * width + "\n"  # pandas 2.2 needs a character for each empty cell
            yield form.skip.blanking(text, blank) if form.skip else text, stored

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except JaxregError:
            raise
        except UnicodeError as error:
            raise JaxregError(
                f"{self.name} is not {getattr(error, 'encoding', 'valid')} text; set the encoding "
                "option to the one it was saved in, such as cp1252 (Western), cp1250 (Central "
                "European), cp1251 (Cyrillic), gbk, cp932 or utf-16. A wrong one can garble "
                "letters with no error, so check the names in the result"
            ) from error
        except (*_UNREADABLE, *_CORRUPT) as error:
            cause = getattr(error, "strerror", None) or str(error).strip()
            raise JaxregError(f"cannot read {self.name}: {cause}") from error
