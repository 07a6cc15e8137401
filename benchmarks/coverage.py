"""How often a stated 95% interval holds the truth, beside the width that pyAgrum states for its samplers."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import sampleworth as sw
from benchmarks.measure import data_folder, load_case, print_table

OUR_RUNS, PEER_RUNS = 200, 30
Interval = tuple[float, float] | None


def our_interval(network: sw.Network, given: dict[str, str], name: str, seed: int, **options: object) -> Interval:
    answer = sw.query(network, name, given=given, seed=seed, workers=1, **options)  # type: ignore[arg-type]
    estimate = answer[name][network[name].states[0]]
    return None if estimate.low is None or estimate.high is None else (estimate.low, estimate.high)


def peer_interval(network: sw.Network, given: dict[str, str], name: str, seed: int, engine_name: str) -> Interval:
    """pyAgrum with its default stopping rule. Its history ends with the full width of its widest 95% interval."""
    import pyagrum

    pyagrum.initRandom(seed + 1)
    engine = getattr(pyagrum, engine_name)(sw.to_pyagrum(network))
    engine.setEvidence(given)
    engine.setVerbosity(True)
    engine.setMaxTime(1)
    engine.makeInference()
    value, width = engine.posterior(name)[0], engine.history()[-1]
    return value - width / 2, value + width / 2


def cells(intervals: list[Interval], truth: float) -> list[str]:
    stated = [interval for interval in intervals if interval is not None]
    hits = sum(low - 1e-12 <= truth <= high + 1e-12 for low, high in stated)
    return [f"{len(stated)} of {len(intervals)}", f"{hits / len(stated):.1%}" if stated else "-"]


def rows(data: Path) -> Iterator[list[str]]:
    alarm, case = load_case(data, "rare-alarm")
    for label, network, given, name in [
        ("burglary", sw.example("burglary"), {"JohnCalls": "true", "MaryCalls": "true"}, "Burglary"),
        ("asia", sw.example("asia"), {"xray": "yes", "dysp": "yes"}, "either"),
        ("alarm, all leaves", alarm, case["given"], "HYPOVOLEMIA"),
    ]:
        truth = sw.query(network, name, given=given, method="exact")[name][network[name].states[0]].value or 0.0
        for method in ("rejection", "weighting", "gibbs", "guided"):
            row = [label, method]
            for goal in ({"draws": 1000}, {"precision": 0.02}):
                runs = [our_interval(network, given, name, seed, method=method, **goal) for seed in range(OUR_RUNS)]
                row += cells(runs, truth)
            yield row
        for engine in ("WeightedSampling", "GibbsSampling"):
            runs = [peer_interval(network, given, name, seed, engine) for seed in range(PEER_RUNS)]
            yield [label, f"pyAgrum {engine}", "", "", *cells(runs, truth)]


if __name__ == "__main__":
    warnings.simplefilter("ignore", sw.UnreliableWarning)
    columns = ["query", "method", "stated at 1,000 draws", "cover", "stated at the stopping rule", "cover"]
    print_table(columns, rows(data_folder(__doc__)))
