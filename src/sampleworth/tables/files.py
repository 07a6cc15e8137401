"""Tell a table's kind by its first bytes, and unpack it if it is compressed."""

import bz2
import gzip
import lzma
import shutil
import zlib
from pathlib import Path
from typing import Any

from sampleworth.errors import FormatError
from sampleworth.tables.database import Connection, plain_path
from sampleworth.tables.frames import numbered
from sampleworth.tables.source import Hints, Source

MOST_UNPACKED = 64 << 30
# Tables shrink 3 to 30 times, or a few hundred when their rows are nearly all alike.
_MOST_SHRINKAGE, _ALWAYS_UNPACKED = 500, 1 << 30
_PACKED: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh91AY": bz2.open, b"\xfd7zXZ": lzma.open}


def open_file(name: str, file: Path, scratch: Path, connection: Connection, hints: Hints) -> Source:
    """A pipe or a compressed file is first copied out, since a table is read more than once."""
    if file.is_dir():
        raise FormatError(f"{name} is a folder. Give one file.")
    if not file.is_file():
        with file.open("rb") as stream:
            file = _copied(name, stream, scratch / "piped", MOST_UNPACKED)
    start = _start(file)
    if opener := next((own for magic, own in _PACKED.items() if start.startswith(magic)), None):
        most = min(MOST_UNPACKED, max(_ALWAYS_UNPACKED, _MOST_SHRINKAGE * file.stat().st_size))
        try:
            with opener(file) as stream:
                file = _copied(name, stream, scratch / "unpacked", most)
        except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile):
            raise FormatError(f"{name} is compressed, but cut short or damaged. Fetch or pack it again.") from None
        start = _start(file)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from sampleworth.tables.workbook import open_workbook

        return open_workbook(name, file, scratch, hints)
    if hints.sheet is not None:
        raise FormatError(f"{name} is not a workbook, so it has no sheets. Leave out `sheet`.")
    if start.startswith(b"PAR1") and not start[4:].decode("latin-1").isprintable():
        relation = f"read_parquet({plain_path(file, scratch)}, hive_partitioning = false)"
        columns = tuple(row[0] for row in connection.execute(f"DESCRIBE FROM {relation}").fetchall())
        return Source(name, columns, numbered(relation, len(columns)))
    from sampleworth.tables.delimited import open_delimited

    return open_delimited(name, file, scratch, hints)


def _start(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(7)


def _copied(name: str, stream: Any, copy: Path, most: int) -> Path:
    most = min(most, shutil.disk_usage(copy.parent).free)
    with copy.open("wb") as target:
        while chunk := stream.read(1 << 20):
            if target.tell() + len(chunk) > most:
                raise FormatError(
                    f"{name} unpacks to over {most / 2**30:.3g} GB. Unpack it yourself, and give that file."
                )
            target.write(chunk)
    return copy
