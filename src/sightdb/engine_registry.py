"""The engines that sightdb has. It imports none of them, so that `--help` and searches start quickly."""

ENGINES = {
    "dpm": "sightdb.indexer.engines.dpm.engine:DpmEngine",
    "neural": "sightdb.indexer.engines.neural.engine:NeuralEngine",
}
"""The import path of each engine's class, by name. A name has at most eight bytes."""

AUTO = "auto"
"""In place of an engine's name: the one that does best on each class."""
DEFAULT_ENGINE = "dpm"
ENGINE_FOR_WORDS = "neural"
"""The default for classes that have no pictures."""
