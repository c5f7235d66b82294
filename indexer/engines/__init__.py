"""The ways to search a frame, behind one interface. Each holds the versions of one checkpoint or none."""

from sightdb.detect.geometry import Array
from sightdb.detect.settings import Settings
from sightdb.indexer.engines.interface import Engine
from sightdb.indexer.engines.neural import NeuralEngine
from sightdb.indexer.engines.parts import PartsEngine
from sightdb.store import bank
from sightdb.store.database import Database


def engine_for(database: Database, versions: Array, settings: Settings) -> Engine:
    if versions["checkpoint_id"][0]:
        return NeuralEngine(database, versions, settings)
    if settings.search == "hough":
        from sightdb.indexer.engines.voted import VotedEngine

        return VotedEngine(database, versions, settings)
    return PartsEngine(bank.snapshot(database, versions, settings), versions, settings)
