"""The peak memory of exact inference, beside what `memory` allows. Needs Linux, to reset the peak after loading."""

import json
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import sampleworth as sw
from benchmarks.measure import child_process, data_folder, load_case, print_table

CASES = ("queries/rare-munin1", "wide/BN_70")
MEGABYTES = (16, 64, 1024)


def resident(field: str) -> int:
    """Bytes, from this process's VmRSS (now) or VmHWM (the peak)."""
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure(data: Path, name: str, megabytes: int) -> None:
    """In a process of its own: print the memory before a query, its peak during it, and the seconds."""
    case = json.loads((data / f"{name}.json").read_text())
    network = sw.load(data / "networks" / case["network"])
    sw.query(load_case(data, "everyday-andes")[0], method="exact")  # loads the kernels
    Path("/proc/self/clear_refs").write_text("5")
    before, start = resident("VmRSS"), time.perf_counter()
    sw.query(network, list(case["marginals"]), given=case["given"], method="exact", memory=megabytes << 20, seconds=300)
    print(json.dumps([before, resident("VmHWM"), time.perf_counter() - start]))


def rows(data: Path) -> Iterator[list[str]]:
    for name in CASES:
        for megabytes in MEGABYTES:
            call = f"from {__spec__.name} import *; measure(Path({str(data)!r}), {name!r}, {megabytes})"
            before, peak, seconds = json.loads(child_process([sys.executable, "-c", call])[2])
            added = (peak - before) / 2**20
            figures = [f"{before / 2**20:.0f}", f"{added:.0f}", f"{added / megabytes:.2f}", f"{seconds:.2f}"]
            yield [Path(name).name, f"{megabytes:,}", *figures]


if __name__ == "__main__":
    columns = ["query", "`memory`, MB", "process before, MB", "added at the peak, MB", "added / `memory`", "seconds"]
    print_table(columns, rows(data_folder(__doc__)))
