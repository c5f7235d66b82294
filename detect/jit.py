"""How kernels are compiled, and where the machine code is kept."""

import hashlib
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])


def _cache_folder() -> str:
    """A folder for this exact source, since numba misses an edit to a callee in another file."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    root = numba.config.CACHE_DIR or platformdirs.user_cache_dir("sightdb")
    return os.path.join(root, "kernels-" + hashlib.sha256(sources).hexdigest()[:16])


_CACHE_FOLDER = _cache_folder()


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """numba's own imports the whole compiler before it loads anything: half a second in every process."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        return self._load_overload(signature, context)


def kernel(function: Function) -> Function:
    """Compile `function` on first use. It releases the GIL and does not check its indices.

    Kernels avoid NumPy's reductions, such as `sum`: loading one from the cache imports SciPy.
    """
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    # numba reads this setting once for each function, so other code in the process keeps its own.
    others, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _CACHE_FOLDER
    with suppress(RuntimeError):  # No folder is writable: every process compiles for itself.
        compiled._cache = _QuickCache(function)
    numba.config.CACHE_DIR = others
    return cast(Function, compiled)


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    announced = False

    def on_start(self, started: Any) -> None:
        if not self.announced and "sightdb." in str(started.data["dispatcher"].__module__):
            self.announced = True
            logging.getLogger(__name__).info("Compiling kernels for this processor; later runs reuse them.")

    def on_end(self, ended: Any) -> None:
        """Only the start is announced."""


event.register("numba:compile", _FirstCompilation())
