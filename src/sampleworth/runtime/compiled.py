"""How every Numba kernel is compiled: free of the GIL, cached where possible, and announced the first time.

Importing this module loads Numba, which takes most of a second, so only modules of kernels import it. Kernels never
use `parallel=True`, which kills forked children and aborts on concurrent calls. Numba's cache does not notice a
change to a callee in another file: after editing one, delete the `__pycache__` folders.
"""

import functools
import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])


def inner(function: Function) -> Function:
    """Compile a function that only other compiled functions call. Leaving out its entry from Python saves a quarter of
    the compile time, and makes a call from Python a crash."""
    bare: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(nogil=True, error_model="numpy", **bare)(function))


def kernel(purpose: str, **options: Any) -> Callable[[Function], Function]:
    """Compile a function that Python calls. `purpose` completes "Compiling ..."; `options` go to `numba.njit`."""

    def decorate(function: Function) -> Function:
        compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
        try:
            compiled.enable_caching()
            kept = "This happens once, and is then cached."
        except RuntimeError:
            kept = "No folder is writable, so set NUMBA_CACHE_DIR to keep the result."

        @functools.wraps(function)
        def call(*arguments: Any) -> Any:
            if compiled.overloads:
                return compiled(*arguments)
            with event.install_listener("numba:compile", _Announcer(compiled, f"Compiling {purpose}. {kept}")):
                return compiled(*arguments)

        call.compiled = compiled  # type: ignore[attr-defined]
        return cast(Function, call)

    return decorate


class _Announcer(event.Listener):
    """Numba raises its compile event only when the cache has nothing to load."""

    def __init__(self, dispatcher: object, message: str) -> None:
        self._dispatcher, self._message = dispatcher, message

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"] is self._dispatcher and not started.data.get("announced"):
            started.data["announced"] = True  # each waiting thread has a listener of its own
            logging.getLogger("sampleworth").warning(self._message)

    def on_end(self, ended: Any) -> None:
        """The start was all there was to say."""
