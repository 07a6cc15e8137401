"""Bytes as text, for every reader of users' files."""

import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

_ENCODINGS = ("ascii", "utf_8", "utf_16", "utf_32", "cp1252")


def decoded(data: bytes, *others: str) -> "CharsetMatch | None":
    """The text and its encoding: Unicode, Western Windows or one of `others`. None if it is none of them."""
    from charset_normalizer import from_bytes

    # The library ranks by likeness to prose, which tables and networks lack: so no threshold, and valid UTF-8 wins.
    matches = from_bytes(data, cp_isolation=[*_ENCODINGS, *others], threshold=math.inf)
    return min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
