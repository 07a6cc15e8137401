"""The files that a result can be drawn into. Nothing here loads matplotlib, so a bad name is refused at once."""

import os
from pathlib import Path

from sampleworth.errors import SampleworthError

REPORTS = ("html", "htm")
PICTURES = ("png", "svg", "pdf")


def checked_suffix(path: str | os.PathLike[str], allowed: tuple[str, ...] = (*PICTURES, *REPORTS)) -> str:
    """The file's kind, such as "png", once it is clear that such a file can be written there."""
    if not isinstance(path, str | os.PathLike):
        raise SampleworthError(f"The file's name is {path!r}. Give a path.")
    suffix = Path(path).suffix.lower().removeprefix(".")
    if suffix not in allowed:
        *others, last = (f".{own}" for own in allowed if own != "htm")
        choices = f"{', '.join(others)} or {last}" if others else last
        raise SampleworthError(f"Cannot tell what to write to {os.fspath(path)!r}. End its name with {choices}.")
    folder = os.path.dirname(os.path.realpath(path))
    if not os.path.isdir(folder):
        raise SampleworthError(f"Cannot write {path}: there is no folder {Path(path).parent}. Make it first.")
    if os.path.isdir(path):
        raise SampleworthError(f"Cannot write {path}: it is a folder. Choose another name.")
    if not os.access(folder, os.W_OK):
        raise SampleworthError(f"Cannot write {path}: its folder is read-only. Choose another place.")
    return suffix
