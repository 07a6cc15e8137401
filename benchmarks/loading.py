"""Loading large networks, beside pyAgrum: the public BIF files, and the same networks in the other formats."""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import pyagrum

import sampleworth as sw
from benchmarks.measure import data_folder, fastest, print_table, unzipped


def row(name, kind, path):
    ours, theirs = (fastest(partial(load, str(path))) for load in (sw.load, pyagrum.loadBN))
    size = f"{Path(path).stat().st_size / 2**20:.1f}"
    return name, kind, size, f"{ours * 1e3:,.0f}", f"{theirs * 1e3:,.0f}", f"{theirs / ours:.1f}"


def rows(data):
    for name in ("munin", "diabetes", "barley", "pathfinder", "link"):
        with unzipped(data / "networks" / f"{name}.bif.gz") as path:
            yield row(name, "BIF", path)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        for name in ("munin", "diabetes"):
            network = sw.load(data / "networks" / f"{name}.bif.gz")
            for kind, ending in (("XMLBIF", "bifxml"), ("NET", "net"), ("XDSL", "xdsl")):
                yield row(name, kind, sw.save(network, Path(folder) / f"{name}.{ending}").path)


if __name__ == "__main__":
    print_table(["network", "format", "MB", "ours, ms", "pyAgrum, ms", "times as fast"], rows(data_folder(__doc__)))
