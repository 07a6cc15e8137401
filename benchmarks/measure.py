"""What all benchmarks share: their argument, their clocks and their table."""

import argparse
import gzip
import json
import os
import re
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


def load_case(data: Path, name: str, folder: str = "queries") -> tuple[sw.Network, dict[str, Any]]:
    """A query's network, and its `network` (a file name), `given`, `marginals` and `log10_evidence`."""
    case = json.loads((data / folder / f"{name}.json").read_text())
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


def memory_added(call: Callable[[], object]) -> tuple[int, int]:
    """This process's resident bytes before a call, and what the call adds at its peak. Needs Linux."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _resident("VmRSS")
    call()
    return before, _resident("VmHWM") - before


def _resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def stop_by_clock_alone(engine: Any, seconds: float) -> None:
    """Turn off every other stopping rule of a pyAgrum sampler."""
    engine.setEpsilon(0)
    engine.setMinEpsilonRate(0)
    engine.setMaxIter(10**12)
    engine.setPeriodSize(10**9)
    engine.setMaxTime(seconds)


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
