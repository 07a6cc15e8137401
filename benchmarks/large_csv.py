"""An experiment on a CSV of 50 million rows, beside a bare DuckDB GROUP BY. Set ROWS for another size."""

import json
import math
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import child_process, data_folder, print_table

WRITE = """
import duckdb, sys
duckdb.execute('''COPY (
    SELECT range AS user_id, ['control', 'variant'][1 + (hash(range) % 2)::INT] AS arm,
        (hash(range, 1) % 20 = 0)::INT AS bought, bought * (100 + hash(range, 2) % 20000) / 100 AS revenue
    FROM range($1)) TO $2''', [int(sys.argv[2]), sys.argv[1]])
"""
BARE = """
import duckdb, sys
duckdb.execute("SET enable_progress_bar = false")
print(duckdb.execute('''SELECT arm, count(*), sum(bought), avg(revenue), var_samp(revenue)
    FROM read_csv(?) GROUP BY arm ORDER BY arm''', [sys.argv[1]]).fetchall()[0][3])
"""


def main() -> None:
    data_folder(__doc__)
    rows = int(float(os.environ.get("ROWS", 50_000_000)))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "users.csv"
        child_process([sys.executable, "-c", WRITE, path, str(rows)])
        program = Path(sys.executable).with_name("sampleworth")
        command = [program, "experiment", path, "--arm", "arm", "--metric", "bought", "--metric", "revenue", "--json"]
        runs = [(child_process(command), child_process([sys.executable, "-c", BARE, path])) for _ in range(2)]
        megabytes = path.stat().st_size / 1e6
    (seconds, peak, output), (bare_seconds, bare_peak, bare_mean) = map(min, zip(*runs, strict=True))
    mean = json.loads(output)["comparisons"][1]["arms"]["control"]["observed"]
    assert math.isclose(mean, float(bare_mean), rel_tol=1e-9), "the two disagree"
    print_table(
        [f"{rows:,} rows, {megabytes:,.0f} MB", "sampleworth experiment", "bare GROUP BY", "ratio"],
        [
            ["seconds, start-up included", f"{seconds:.1f}", f"{bare_seconds:.1f}", f"{seconds / bare_seconds:.2f}"],
            ["peak memory, MB", f"{peak / 1e6:,.0f}", f"{bare_peak / 1e6:,.0f}", f"{peak / bare_peak:.2f}"],
        ],
    )


if __name__ == "__main__":
    main()
