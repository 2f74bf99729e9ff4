"""From the paths that a user names to the files in them, with archives opened."""

import bz2
import codecs
import csv
import gzip
import hashlib
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError

from pennant.service.importing import limits
from pennant.strategy.errors import PennantError

JSON = {".json", ".jsonl", ".ndjson"}
PARQUET = {".parquet", ".pq"}
ARROW = {".feather", ".arrow"} | PARQUET
_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_TABLES = {".csv", ".tsv", ".txt"} | JSON | ARROW
_UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda file: pa.CompressedInputStream(file, "zstd"),
}
_WAYS_OUT = {".numbers": "save the sheet as CSV"}
_WAYS_OUT |= dict.fromkeys([".tar", ".tgz", ".7z", ".rar", ".zip"], "unpack it first")

DAMAGE = (
    EOFError,
    OSError,
    NotImplementedError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    pa.ArrowException,
    CalamineError,
)
"""What the readers raise for a file that is cut short or corrupt."""


@dataclass
class Source:
    """A file, a member of a zip, or a sheet of a workbook."""

    path: Path
    encoding: str
    member: str | None = None
    archive: zipfile.ZipFile | None = None
    sheet: bytes | None = None
    """Its cells, as CSV."""
    done: float = 0.0
    """The share of it that has been read."""

    @property
    def label(self) -> str:
        if self.member is None or PurePath(self.member).stem == self.path.stem:
            return str(self.path)
        return f"{self.path}: {self.member}"

    @property
    def names(self) -> list[str]:
        """Where its symbol may be written, best first."""
        return [PurePath(self.member or "").name, self.path.name, self.path.resolve().parent.name]

    @property
    def folders(self) -> list[str]:
        """Those that it lies in, nearest first."""
        inner = PurePath(self.member or "").parent.parts
        return [*self.path.absolute().parent.parts, *inner][::-1]

    @property
    def suffix(self) -> str:
        return ".csv" if self.sheet is not None else _suffix(self.member or self.path.name)

    @contextmanager
    def open(self) -> Iterator[tuple[Any, IO[bytes]]]:
        """Its content as a binary file, and the file that this is unpacked from."""
        with self.archive.open(self.member or "") if self.archive else self.path.open("rb") as file:
            unpack = _UNPACKERS.get(PurePath(self.member or self.path).suffix.lower(), nullcontext)
            with unpack(file) as stream:
                yield stream, file

    def chunks(self, size: int) -> Iterator[bytes]:
        """Its text in UTF-8, cut anywhere."""
        if self.sheet is not None:
            yield from iter(partial(io.BytesIO(self.sheet).read, size), b"")
            return
        entry = self.archive.getinfo(self.member) if self.archive and self.member else None
        total, unpacked = entry.file_size if entry else self.path.stat().st_size, 0
        with self.open() as (stream, packed):
            chunks = iter(partial(stream.read, size), b"")
            if self.encoding != "utf-8":
                chunks = map(str.encode, codecs.iterdecode(chunks, self.encoding))
            for chunk in chunks:
                self.done = packed.tell() / total
                unpacked += len(chunk)
                check_expansion(unpacked, self.done * (entry.compress_size if entry else total))
                yield chunk


def find_files(paths: Sequence[Path], store: Path) -> tuple[list[Path], dict[Path, str]]:
    """The files to read, and why each other one is passed over."""
    files: list[Path] = []
    passed_over: dict[Path, str] = {}
    for path in paths:
        if path.is_file():
            files.append(path)
            continue
        if not path.is_dir():
            problem = "is not a file or a folder" if path.exists() else "does not exist"
            raise PennantError(f"{path} {problem}; name market files, or folders of them")
        inside = [
            file
            for file in sorted(path.rglob("*"))
            if file.is_file()
            and not _is_clutter(file.relative_to(path))
            and not file.resolve().is_relative_to(store.resolve() / "market")
        ]
        wanted = {file for file in inside if _suffix(file.name) in _TABLES | _WORKBOOKS | {".zip"}}
        if not wanted:
            raise PennantError(f"{path} holds no CSV, JSON, Parquet, Feather, Excel or zip file")
        files += sorted(wanted)
        passed_over |= {file: "not a table" for file in inside if file not in wanted}
    unique = {file.resolve(): file for file in files}
    for file in unique.values():  # LEAN keeps bids and asks beside the trades.
        trades = file.with_name(re.sub("_quote(?=[._])", "_trade", file.name))
        if trades != file and trades.resolve() in unique:
            passed_over[file] = f"{trades.name} has the trades"
    return [file for file in unique.values() if file not in passed_over], passed_over


def sources_in(path: Path, encoding: str) -> Iterator[Source]:
    """Give each table in a file. One can be opened until the next is asked for."""
    _check_checksum(path)
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            yield from (Source(path, encoding, name, archive) for name in _tables_in(path, archive))
    elif path.suffix.lower() in _WORKBOOKS:
        yield from _sheets(path)
    elif way_out := _WAYS_OUT.get(_suffix(path.name)):
        raise PennantError(f"this kind of file is not read; {way_out}")
    else:
        yield Source(path, encoding)


def _sheets(path: Path) -> Iterator[Source]:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_expansion(sum(one.file_size for one in archive.infolist()), path.stat().st_size)
    with CalamineWorkbook.from_path(path) as workbook:
        for name in workbook.sheet_names:
            rows = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(
                preserve_errors=True
            )
            csv.writer(text := io.StringIO()).writerows(map(_cell, row) for row in rows)
            yield Source(path, "utf-8", name, sheet=text.getvalue().encode())


def _cell(value: object) -> object:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value.value if isinstance(value, CellError) else value


def _tables_in(path: Path, archive: zipfile.ZipFile) -> list[str]:
    entries = archive.infolist()
    if len(entries) > limits.ARCHIVE_FILES:
        raise PennantError(
            f"it is over the limit of {limits.ARCHIVE_FILES:,} files in an archive; unpack it first"
        )
    check_expansion(sum(entry.file_size for entry in entries), path.stat().st_size)
    if any(entry.flag_bits & 1 for entry in entries):
        raise PennantError("it needs a password; unpack it first")
    names = sorted(entry.filename for entry in entries if not _is_clutter(PurePath(entry.filename)))
    tables = [name for name in names if _suffix(name) in _TABLES]
    if not tables or any(_suffix(name) == ".zip" for name in names):
        raise PennantError("it must hold CSV, JSON, Parquet or Feather files; unpack it first")
    return tables


def check_expansion(unpacked: int, packed: float) -> None:
    if unpacked > max(limits.EXPANSION_FREE_BYTES, limits.EXPANSION * packed):
        raise PennantError(
            f"it unpacks to over {limits.EXPANSION} times its size, which is the limit; "
            "if it really is market data, unpack it first"
        )


def _check_checksum(path: Path) -> None:
    """Compare a file with the checksum beside it, if any. Binance's archive gives one."""
    beside = path.with_name(path.name + ".CHECKSUM")
    if beside.is_file():
        with beside.open("rb") as expected, path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            if digest.encode() != expected.read(64).lower():
                raise PennantError(f"it does not match {beside.name}; download both again")


def _suffix(name: str) -> str:
    path = PurePath(name.lower())
    return PurePath(path.stem).suffix or ".csv" if path.suffix in _UNPACKERS else path.suffix


def _is_clutter(path: PurePath) -> bool:
    is_hidden = any(
        part.startswith((".", "__MACOSX", "~$")) and part != ".." for part in path.parts
    )
    return is_hidden or path.suffix == ".CHECKSUM" or path.stem.lower() in ("readme", "license")
