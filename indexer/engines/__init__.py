"""The engines, each in a folder of its own, behind the one interface in `interface.py`.

An engine may import the rest of `indexer`. The rest of it reaches an engine only through `engine_class`.
"""

import pkgutil
from typing import TYPE_CHECKING

from sightdb.engine_registry import DEFAULT_ENGINE, ENGINES
from sightdb.errors import SightdbError

if TYPE_CHECKING:
    from sightdb.indexer.engines.interface import Engine


def engine_class(name: str | None) -> type[Engine]:
    """Import the engine with this name, or the default one."""
    if (name := name or DEFAULT_ENGINE) not in ENGINES:
        raise SightdbError(f"the engine {name!r} is unknown")
    engine: type[Engine] = pkgutil.resolve_name(ENGINES[name])
    return engine
