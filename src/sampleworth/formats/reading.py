"""Tell a network file's format from its content, and read it."""

from sampleworth.formats.bif import read_bif
from sampleworth.formats.source import MOST_BYTES, Source, source_of
from sampleworth.formats.uai import read_uai
from sampleworth.network.network import Network


def parse_network(data: bytes, name: str, *, most_bytes: int = MOST_BYTES) -> Network:
    """The network in plain or gzipped bytes. No file is touched: `name` is only for messages."""
    return read_network(source_of(data, name, most_bytes))


def read_network(source: Source) -> Network:
    """The network in a file's text."""
    return read_uai(source) if source.text.lstrip().startswith(("BAYES", "MARKOV")) else read_bif(source)
