"""From samples to results. Tests of one model and one number of arms are computed together."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sampleworth.abtest import checks
from sampleworth.abtest.arm import Arm, Decision, Spread
from sampleworth.abtest.family import Family
from sampleworth.abtest.findings import exact_findings, normal_findings
from sampleworth.abtest.montecarlo import sampled_findings
from sampleworth.abtest.planner import plan_for
from sampleworth.abtest.result import ABTest
from sampleworth.abtest.sample import Sample, Settings, posteriors
from sampleworth.results.doubt import Doubt
from sampleworth.results.estimate import Estimate
from sampleworth.runtime.arrays import Floats

_METHODS = {"exact": exact_findings, "normal": normal_findings, "montecarlo": sampled_findings}
_PAIRS = 40_000  # pairs of arms in a batch, which bounds its memory


def analyse(samples: Sequence[Sample], settings: Settings) -> list[ABTest]:
    """Each sample's result, in order."""
    tests = {place: _unanswered(sample, settings) for place, sample in enumerate(samples) if sample.model is None}
    for places, batch, family in _batches(samples, settings):
        sensitive = checks.prior_doubts(batch, family, settings) if batch[0].model == "beta" else {}
        for test, (sample, arms) in enumerate(zip(batch, _arms(batch, family, settings), strict=True)):
            doubts = checks.count_doubts(sample) if sample.model == "beta" else checks.lift_doubts(arms)
            doubts += [sensitive[test]] if test in sensitive else []
            doubts += checks.method_doubts(arms, settings)
            tests[places[test]] = _result(sample, arms, doubts, settings)
    return [tests[place] for place in range(len(samples))]


def arms_of(samples: Sequence[Sample], settings: Settings) -> dict[int, dict[str, Arm]]:
    """Only the arms, by position, of the samples that can be answered."""
    return {
        place: arms
        for places, batch, family in _batches(samples, settings)
        for place, arms in zip(places, _arms(batch, family, settings), strict=True)
    }


def _batches(samples: Sequence[Sample], settings: Settings) -> Iterator[tuple[list[int], list[Sample], Family]]:
    alike = defaultdict(list)
    for place, sample in enumerate(samples):
        if sample.model is not None:
            alike[sample.model, len(sample.names)].append(place)
    for (_, count), places in alike.items():
        size = max(1, _PAIRS // count**2)
        for start in range(0, len(places), size):
            batch = [samples[place] for place in places[start : start + size]]
            yield places[start : start + size], batch, posteriors(batch, settings.prior)


def _arms(samples: Sequence[Sample], family: Family, settings: Settings) -> Iterator[dict[str, Arm]]:
    findings = _METHODS[settings.method](family, settings)
    for sample, estimates, spreads in zip(samples, _plain(findings.estimates), _plain(findings.spreads), strict=True):
        arms = {}
        for place, name in enumerate(sample.names):
            (best, beats, loss, beats_min_lift), (posterior, difference, lift) = estimates[place], spreads[place]
            own = sample.n[place], sample.observed[place], Spread(*posterior), Estimate(*best), Estimate(*loss)
            arms[name] = (
                Arm(*own)
                if place == 0
                else Arm(
                    *own,
                    Estimate(*beats),
                    Spread(*difference),
                    Spread(*lift),
                    _observed_lift(sample, place),
                    None if settings.min_lift is None else Estimate(*beats_min_lift),
                )
            )
        yield arms


def _plain(numbers: Floats) -> list[Any]:
    """Nested lists by (test, arm, quantity, field), with None for what JSON cannot hold."""
    plain = numbers.T.astype(object)
    plain[~np.isfinite(numbers.T)] = None
    return list(plain.tolist())


def _observed_lift(sample: Sample, place: int) -> float | None:
    control, arm = sample.observed[0], sample.observed[place]
    return None if control is None or arm is None or control <= 0 else arm / control - 1


def _result(sample: Sample, arms: dict[str, Arm], doubts: list[Doubt], settings: Settings) -> ABTest:
    leader = min(arms, key=lambda name: (arms[name].loss.value, -(arms[name].best.value or 0)))
    under = None if settings.max_loss is None else (arms[leader].loss.high or 0) < settings.max_loss
    plan = None
    if settings.plan:
        decided = (arms[leader].best.low or 0) >= settings.level if under is None else under
        plan = plan_for(posteriors([sample], settings.prior)[:, 0], decided, settings)
    verdict = "exact" if settings.method == "exact" else "reliable"
    decision = Decision(leader, settings.max_loss, under)
    return ABTest(verdict, arms, (*sample.doubts, *doubts), decision, plan, sample, settings)


def _unanswered(sample: Sample, settings: Settings) -> ABTest:
    nothing, arms = Estimate(None), {}
    for place, name in enumerate(sample.names):
        against = (nothing, Spread(), Spread(), _observed_lift(sample, place)) if place else ()
        arms[name] = Arm(sample.n[place], sample.observed[place], Spread(), nothing, nothing, *against)
    return ABTest("unreliable", arms, sample.doubts, None, None, sample, settings)
