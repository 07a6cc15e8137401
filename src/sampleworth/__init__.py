"""Bayesian networks and A/B tests, with every answer saying what it is worth.

Each name loads its module on first use, so that importing the package costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

_HOMES = {
    "FormatError": "errors",
    "ImpossibleEvidence": "errors",
    "SampleworthError": "errors",
    "TooExpensive": "errors",
    "UnreliableWarning": "errors",
    "Network": "network.network",
    "NoisyMax": "network.noisy",
    "NoisyOr": "network.noisy",
    "Variable": "network.variable",
    "example": "network.examples",
    "Answer": "results.answer",
    "Doubt": "results.doubt",
    "Estimate": "results.estimate",
    "ab": "api.ab",
    "ab_like": "api.ab",
    "audit": "api.audit",
    "batch": "api.batch",
    "compare": "api.compare",
    "experiment": "api.experiment",
    "explain": "api.explain",
    "forecast": "api.forecast",
    "from_pgmpy": "api.files",
    "from_pyagrum": "api.files",
    "impact": "api.impact",
    "info": "api.info",
    "joint": "api.joint",
    "load": "api.files",
    "load_evidence": "api.files",
    "query": "api.query",
    "rank": "api.rank",
    "save": "api.files",
    "simulate": "api.simulate",
    "to_pgmpy": "api.files",
    "to_pyagrum": "api.files",
}
__all__ = sorted(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'sampleworth' has no attribute {name!r}")
        return getattr(importlib.import_module(f"sampleworth.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return list(__all__)
