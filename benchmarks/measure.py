"""What all benchmarks share: their argument, their clocks and their table."""

import argparse
import gzip
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sampleworth as sw


def data_folder(description: str | None) -> Path:
    """The command line's one argument."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="a folder with networks/, queries/ and experiments/ in it")
    return Path(parser.parse_args().data)


def load_case(data: Path, name: str) -> tuple[sw.Network, dict[str, Any]]:
    """A query's network, and its `network` (a file name), `given`, `marginals` and `log10_evidence`."""
    case = json.loads((data / "queries" / f"{name}.json").read_text())
    return sw.load(data / "networks" / case["network"]), case


@contextmanager
def unzipped(path: Path) -> Iterator[str]:
    """The path of a plain copy of a gzipped network, for peers that need one."""
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder) / path.stem
        plain.write_bytes(gzip.decompress(path.read_bytes()))
        yield str(plain)


def fastest(call: Callable[[], object], repeats: int = 3) -> float:
    """The least wall-clock time of several calls, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def child_process(command: Sequence[str | Path]) -> tuple[float, int, str]:
    """Run a command: its seconds, peak resident bytes and output. Status 3, an unreliable answer, is no failure."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        output = child.stdout.read() if child.stdout else ""
        _, status, usage = os.wait4(child.pid, 0)
    if (code := os.waitstatus_to_exitcode(status)) not in (0, 3):
        raise subprocess.CalledProcessError(code, command)
    return time.perf_counter() - start, usage.ru_maxrss * 1024, output


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is measured."""
    print("| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
