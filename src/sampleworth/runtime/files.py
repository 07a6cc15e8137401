"""Write a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sampleworth.errors import SampleworthError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which takes the place of `path` if the block ends well."""
    target = Path(os.path.realpath(path))
    scratch = target.with_name(f".{secrets.token_hex(8)}{target.suffix}")
    try:
        if target.exists() and not target.is_file():
            raise SampleworthError(f"Cannot write {path}: it is not a regular file. Choose another name.")
        scratch.touch(exist_ok=False)
        try:
            yield scratch
            if target.exists():
                shutil.copymode(target, scratch)
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise SampleworthError(f"Cannot write {path}: {error.strerror or error}. Choose another place.") from None
