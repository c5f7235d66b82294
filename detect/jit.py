"""How kernels are compiled, and where the machine code is kept."""

import functools
import hashlib
import logging
import os
import re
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


_CACHE_ROOT = numba.config.CACHE_DIR or platformdirs.user_cache_dir("sightdb")
_IMPORT = re.compile(rb"^from (sightdb\.detect\S*) import (\w*)", re.MULTILINE)


@functools.cache
def _digest(module: str) -> str:
    """Covers what the module imports from `detect`: numba misses an edit to a callee in another file."""
    source = Path(__file__).parent.joinpath(*module.split(".")[2:]).with_suffix(".py").read_bytes()
    imported = (
        owner + b"." + name if owner == b"sightdb.detect" else owner
        for owner, name in _IMPORT.findall(source)
    )
    digests = "".join(_digest(name.decode()) for name in imported)
    return hashlib.sha256(source + digests.encode()).hexdigest()[:16]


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
    folder = os.path.join(_CACHE_ROOT, "kernels", _digest(function.__module__))
    others, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder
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
