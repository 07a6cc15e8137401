import math

import numpy as np
import pytest
from hypothesis import given, settings

import sampleworth as sw
from sampleworth.exact.engine import solve
from sampleworth.exact.enumeration import enumerate_states
from sampleworth.network.question import pose
from sampleworth.runtime.budget import Budget
from tests.truth import brute_force, questions


@pytest.mark.parametrize("method", [solve, enumerate_states])
@settings(max_examples=300)
@given(questions())
def test_random_networks_match_brute_force(method, case):
    network, evidence, do = case
    truth, probability = brute_force(network, evidence, do)
    question = pose(network, network.variables, evidence, do)
    if truth is None:
        with pytest.raises(sw.ImpossibleEvidence):
            method(question.problem, Budget())
        return
    posterior = method(question.problem, Budget())
    expected = [p for name in network.variables for p in truth[name].values()]
    np.testing.assert_allclose(posterior.marginals, expected, rtol=1e-11)
    assert posterior.log10_evidence + question.log10_scale == pytest.approx(math.log10(probability), abs=1e-11)
