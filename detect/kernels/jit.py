"""Compiles kernels with numba and caches their machine code. Only this module uses numba's private API."""

import functools
import hashlib
import logging
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
import platformdirs
from numba.core import event
from numba.core.caching import CompileResultCacheImpl, FunctionCache, UserProvidedCacheLocator
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

_CACHE_ROOT = numba.config.CACHE_DIR or platformdirs.user_cache_dir("sightdb")
_ROOT = Path(__file__).parents[1]
_IMPORT = re.compile(r"^\s*from sightdb\.detect(\S*) import (\([^)]*\)|.*)", re.MULTILINE)


def cpu_features() -> list[str]:
    """Return the LLVM features, such as "+avx2", that numba compiles for. NUMBA_CPU_FEATURES sets them."""
    return str(cpu_target.target_context.codegen().magic_tuple()[2]).split(",")


def _source_file(root: Path, module: str) -> Path | None:
    """Return the file of a module or a package, named from below `root`, if there is one."""
    stem = root.joinpath(*module.split("."))
    return next((path for path in (stem / "__init__.py", stem.with_suffix(".py")) if path.is_file()), None)


@functools.cache
def _imported_files(root: Path, path: Path) -> set[Path]:
    """Return the files that one imports from `detect`, named after `from` or after `import`."""
    imports = _IMPORT.findall(path.read_text())
    modules = (f"{parent}.{name}" for parent, names in imports for name in ["", *re.findall(r"\w+", names)])
    return {file for module in modules if (file := _source_file(root, module))}


@functools.cache
def source_digest(root: Path, module: str) -> str:
    """Hash a module and all that it imports from `detect`: numba misses edits to callees in other files."""
    reached, waiting = set[Path](), [*filter(None, [_source_file(root, module)])]
    while waiting:
        reached.add(path := waiting.pop())
        waiting += _imported_files(root, path) - reached
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(reached))).hexdigest()[:16]


class _BySource(UserProvidedCacheLocator):  # type: ignore[misc]
    """Names a kernel's folder by its sources and not by their path, so that installs share their kernels."""

    _module: str

    def get_cache_path(self) -> str:
        digest = source_digest(_ROOT, self._module.removeprefix("sightdb.detect"))
        return os.path.join(_CACHE_ROOT, "kernels", digest, f"{self._module}-{numba.__version__}")

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> _BySource:
        locator = cls(function, file)
        locator._module = function.__module__
        locator.ensure_cache_path()
        return locator


class _CacheBySource(CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_BySource,)


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """numba's cache imports the whole compiler before it loads anything: half a second in every process."""

    _impl_class = _CacheBySource

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        return self._load_overload(signature, context)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on first use. It releases the GIL and does not check its indices.

    Kernels avoid NumPy's reductions, such as `sum`: loading one from the cache imports SciPy.
    """
    return _compiled(function, _nrt=True)


def inner_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel that allocates nothing, and so need not count references to its arrays.

    Those counts are atomic, and cost a short kernel more than its work. It must not return an array.
    """
    return _compiled(function, _nrt=False)


def _compiled[Function: Callable[..., Any]](function: Function, **options: bool) -> Function:
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(OSError):  # The folder is not writable: every process compiles for itself.
        compiled._cache = _QuickCache(function)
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
