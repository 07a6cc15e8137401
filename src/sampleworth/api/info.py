"""`info`: describe a network."""

from sampleworth.api.choice import exact_obstacle
from sampleworth.exact import engine
from sampleworth.network.network import Network
from sampleworth.network.question import pose
from sampleworth.results.forecast import ExactPrice
from sampleworth.results.info import Info
from sampleworth.runtime.budget import Budget

_PLANNING_SECONDS = 1.0


def info(network: Network) -> Info:
    """A network's variables, states and parents, and a quick price for all its marginals under the default budget."""
    budget = Budget()
    plan = engine.plan(pose(network).problem, budget, effort=_PLANNING_SECONDS)
    price = ExactPrice(int(plan.bytes), float(plan.seconds), exact_obstacle(plan, budget.memory, 60) is None)
    return Info(exact=price, _network=network)
