"""The start of the process, for `sampleworth` and `python -m sampleworth`."""

import atexit
import gc


def run() -> None:
    """Collect garbage seldom, and not at all on leaving: sweeping SciPy's objects is a quarter of a short run."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from sampleworth.cli.main import main

    main(prog_name="sampleworth")


if __name__ == "__main__":
    run()
