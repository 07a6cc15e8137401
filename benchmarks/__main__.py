"""Run every benchmark, one after another, each in a process of its own."""

import pkgutil
import subprocess
import sys

import benchmarks
from benchmarks.measure import data_folder

if __name__ == "__main__":
    data = data_folder(__doc__)
    failed = []
    for module in pkgutil.iter_modules(benchmarks.__path__):
        if module.name not in ("__main__", "measure"):
            print(f"## {module.name}\n", flush=True)
            if subprocess.run([sys.executable, "-m", f"benchmarks.{module.name}", data]).returncode:
                failed.append(module.name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
