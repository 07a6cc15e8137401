"""Networks and evidence from files."""

import os
from typing import Any

from sampleworth.formats.reading import read_network
from sampleworth.formats.source import read_source
from sampleworth.formats.uai import read_uai_evidence
from sampleworth.network.network import Network


def load(path: str | os.PathLike[str]) -> Network:
    """The network in a file, plain or gzipped, whose format is told by its content."""
    return read_network(read_source(path))


def load_evidence(path: str | os.PathLike[str], network: Network | None = None) -> dict[str, Any]:
    """The findings in a file, as a dictionary for `given=`."""
    pairs = read_uai_evidence(read_source(path))
    if network is None:
        return {str(variable): str(state) for variable, state in pairs}
    return {network.variables[variable]: network._nodes[variable].states[state] for variable, state in pairs}
