"""Loops written once, which run interpreted on small networks and compiled on all others.

Loading Numba takes longer than interpreting a textbook network does. Both ways give the same digits, so a loop that is
already compiled is always used.
"""

import threading
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

from sampleworth.network.model import Model

Arguments = ParamSpec("Arguments")
Outcome = TypeVar("Outcome")
Function = TypeVar("Function", bound=Callable[..., Any])

_SMALL_VARIABLES = 48
_SMALL_ENTRIES = 1024
_PATIENCE = 100  # interpreted questions to one model, which together take about as long as loading Numba
_LOADING = threading.Lock()


class Loop(Generic[Arguments, Outcome]):
    """A function of arrays and numbers, in the subset of Python that Numba compiles."""

    def __init__(self, function: Callable[Arguments, Outcome], purpose: str) -> None:
        self._plain, self._purpose = function, purpose
        self._compiled: Callable[Arguments, Outcome] | None = None

    def __call__(self, small: bool) -> Callable[Arguments, Outcome]:
        """The version to call: interpreted only if the work is `small` and nothing is compiled yet."""
        if self._compiled is None:
            if small:
                return self._plain
            from sampleworth.runtime.compiled import kernel

            with _LOADING:
                _register_helpers(self._plain)
                self._compiled = self._compiled or kernel(self._purpose, no_cfunc_wrapper=True)(self._plain)
        return self._compiled


def loop(purpose: str) -> Callable[[Callable[Arguments, Outcome]], Loop[Arguments, Outcome]]:
    """Mark a function that Python calls. `purpose` completes "Compiling ..."."""
    return lambda function: Loop(function, purpose)


def helper(*, allocates: bool = False, **options: Any) -> Callable[[Function], Function]:
    """Mark a function that loops call. Unless it `allocates`, it is compiled without reference counting."""

    def mark(function: Function) -> Function:
        vars(function)["numba_options"] = {"_nrt": allocates, **options}
        return function

    return mark


def is_small(model: Model) -> bool:
    """Whether to interpret one more question about this model. Counts the question."""
    if len(model) > _SMALL_VARIABLES or len(model.entries) > _SMALL_ENTRIES:
        return False
    asked = model.memo["interpreted questions"] = model.memo.get("interpreted questions", 0) + 1
    return bool(asked <= _PATIENCE)


def _register_helpers(function: Callable[..., Any]) -> None:
    from numba.extending import register_jitable

    for name in function.__code__.co_names:
        callee: Any = function.__globals__.get(name)
        if hasattr(callee, "numba_options"):
            register_jitable(error_model="numpy", no_cfunc_wrapper=True, **vars(callee).pop("numba_options"))(callee)
            _register_helpers(callee)
