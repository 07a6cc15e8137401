"""Random small networks, and their answers by brute force, sharing no code with the engines."""

import numpy as np
from hypothesis import strategies as st

import sampleworth as sw

BOTH_CALL = {"JohnCalls": True, "MaryCalls": True}
BURGLARY = 0.28417183536439294


def random_network(rng, most=7):
    """Tables with zeros, deterministic rows and tiny probabilities, listed in no particular order."""
    variables = []
    for number in range(rng.integers(1, most + 1)):
        size = int(rng.choice([1, 2, 2, 2, 2, 3, 3, 4]))
        parents = [variables[p] for p in rng.permutation(number)[: rng.integers(0, 4)]]
        rows = rng.dirichlet(np.ones(size), int(np.prod([len(parent.states) for parent in parents])))
        kind = rng.choice(["plain", "plain", "zeros", "deterministic", "tiny"])
        weak = rows < rows.max(axis=1, keepdims=True)
        if kind != "plain":
            weak &= rng.random(rows.shape) < (1 if kind == "deterministic" else 0.5)
            rows[weak] *= 10.0 ** -rng.integers(3, 13) if kind == "tiny" else 0
        rows /= rows.sum(axis=1, keepdims=True)
        states = [f"s{state}" for state in range(size)]
        variables.append(sw.Variable(f"V{number}", states, rows, parents=[parent.name for parent in parents]))
    return sw.Network([variables[place] for place in rng.permutation(len(variables))])


def random_evidence(rng, network):
    """Observations, one-of findings and likelihoods. They may be impossible together."""
    given = {}
    for name in rng.permutation(network.variables)[: rng.integers(0, len(network.variables))]:
        states = network[name].states
        kinds = [
            str(rng.choice(states)),
            [str(state) for state in rng.choice(states, 2)],
            {state: float(rng.uniform(0.01, 2)) for state in states},
        ]
        given[str(name)] = kinds[rng.choice([0, 0, 0, 1, 2])]
    return given


@st.composite
def questions(draw):
    """A (network, given, do) triple."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    network = random_network(rng)
    given = random_evidence(rng, network)
    free = [name for name in network.variables if name not in given]
    do = {free[0]: str(rng.choice(network[free[0]].states))} if len(free) > 1 and rng.random() < 0.25 else {}
    return network, given, do


def joint_table(network, given=None, do=None):
    """P(states, evidence), with one axis for each variable in the network's order. Tables must be plain."""
    axis = {name: place for place, name in enumerate(network.variables)}
    operands = []
    for name in network.variables:
        variable = network[name]
        if name in (do or {}):
            operands += [np.array([float(state == do[name]) for state in variable.states]), [axis[name]]]
        else:
            operands += [variable.table, [*(axis[parent] for parent in variable.parents), axis[name]]]
    for name, finding in (given or {}).items():
        allowed = [finding] if isinstance(finding, str) else finding
        weights = finding if isinstance(finding, dict) else dict.fromkeys(allowed, 1.0)
        operands += [np.array([weights.get(state, 0.0) for state in network[name].states]), [axis[name]]]
    return np.einsum(*operands, list(axis.values()))


def brute_force(network, given=None, do=None):
    """({variable: {state: probability}}, P(evidence)); the first is None when the evidence is impossible."""
    table = joint_table(network, given, do)
    total = table.sum()
    if total == 0:
        return None, 0.0
    return {
        name: dict(zip(network[name].states, np.einsum(table, range(table.ndim), [place]) / total, strict=True))
        for place, name in enumerate(network.variables)
    }, total
