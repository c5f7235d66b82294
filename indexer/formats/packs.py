"""Reads and writes packs: classes in a ZIP file, as JSON and raw arrays. docs/classes.md gives the layout."""

import json
import math
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from sightdb.detect.calibration import CALIBRATION
from sightdb.detect.recipe import Recipe
from sightdb.detect.settings import require
from sightdb.errors import SightdbError, UnreadableFileError
from sightdb.indexer.engines import engine_class
from sightdb.results import ClassScore, Crop
from sightdb.saving import saving
from sightdb.store.catalog.depth import Depth
from sightdb.store.catalog.evaluations import EvalResult
from sightdb.store.catalog.names import checked, checked_mid
from sightdb.store.catalog.registry import TAG_ROLES, Checkpoint, NewModel

FORMAT = 2
"""A pack with no naming model and only format 1's files is written in that, for older versions to read."""
_FORMAT_1_FILES = {"components", "parts", "part_weights", "root_weights"}

_INDEX = "sightdb-pack.json"
_MAX_BYTES = 1 << 26
"""The limit for one member of the ZIP file. No class comes near it."""
_MAX_GROWTH = 200
"""How much larger than the file its members may be."""
_ZIP_ERRORS = zipfile.BadZipFile, zlib.error, EOFError, RuntimeError
_FACTS = ("name", "mid", "method", "prior", "source", "flag", "recall", "tag_role", "tag")


def is_pack(path: Path) -> bool:
    """Return whether a file is a pack by its name or its contents."""
    return path.suffix.lower() == ".pack" or zipfile.is_zipfile(path)


def write_pack(path: Path, models: Iterable[NewModel]) -> int:
    """Write classes to a pack, and return their number. Local paths are cut to their last component."""
    count, needed_format = 0, 1
    with saving(path) as file, zipfile.ZipFile(file, "w") as pack:

        def put(name: str, content: bytes | str) -> None:
            """Add a member with no date, so that the same classes give the same bytes."""
            pack.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 1)

        for count, new in enumerate(models, 1):
            put(f"{count}/class.json", json.dumps(_facts(new)))
            files = engine_class(new.engine)(new.checkpoint).pack(new.model)
            if (new.checkpoint and new.checkpoint.naming) or files.keys() - _FORMAT_1_FILES:
                needed_format = FORMAT
            for name, content in files.items():
                put(f"{count}/{name}", content)
            for rank, crop in enumerate(new.examples):
                put(f"{count}/{rank}.jpg", crop.jpeg)
        put(_INDEX, json.dumps({"format": needed_format, "classes": count}))
    return count


def _facts(new: NewModel) -> dict[str, Any]:
    evaluations = [result._replace(dataset=Path(result.dataset).name) for result in new.evaluations]
    return {
        **{name: getattr(new, name) for name in _FACTS},
        "source": Path(new.source).name,
        "engine": new.engine,
        "checkpoint": new.checkpoint and _without_local_path(new.checkpoint).as_json(),
        "calibration": dict(zip(CALIBRATION.names or (), new.calibration.item(), strict=True)),
        "depth": new.depth._asdict(),
        "grades": [result._asdict() | {"score": vars(result.score)} for result in evaluations],
        "examples": [crop.box for crop in new.examples],
    }


def read_pack(path: Path) -> list[NewModel]:
    """Return a pack's classes. Kernels trust their arrays, so everything is checked here."""
    try:
        with zipfile.ZipFile(path) as pack:
            sizes = [member.file_size for member in pack.infolist()]
            if max(sizes, default=0) > _MAX_BYTES or sum(sizes) > _MAX_GROWTH * path.stat().st_size:
                raise ValueError("it would unpack to too much")
            index = json.loads(pack.read(_INDEX))
            if index["format"] > FORMAT:
                raise UnreadableFileError(
                    path, f"this pack has format {index['format']}; upgrade sightdb to read it"
                )
            return [_read_class(pack, number, index["classes"]) for number in range(1, index["classes"] + 1)]
    except UnreadableFileError:
        raise
    except OSError as error:
        raise UnreadableFileError(path, error.strerror or str(error)) from None
    except (*_ZIP_ERRORS, LookupError, TypeError, ValueError, SightdbError) as error:
        raise UnreadableFileError(path, f"not a whole sightdb pack: {error}") from None


def _read_class(pack: zipfile.ZipFile, number: int, classes: int) -> NewModel:
    facts = json.loads(pack.read(f"{number}/class.json"))
    checkpoint = _checkpoint(facts["checkpoint"]) if facts.get("checkpoint") else None
    engine = engine_class(_text(facts["engine"]))(checkpoint)
    model = engine.unpack(lambda name: pack.read(f"{number}/{name}"))
    parameters = tuple(_number(facts["calibration"][name]) for name in CALIBRATION.names or ())
    calibration = np.array(parameters, CALIBRATION)
    if min(calibration["tail_scale"], calibration["slope"], _number(facts["prior"])) <= 0:
        raise ValueError("a calibration does not rise")
    tag_role = facts.get("tag_role", None if checkpoint and facts["source"] == "words" else "kind")
    if tag_role not in (None, *TAG_ROLES):
        raise ValueError("a tag's role is unknown")
    return NewModel(
        checked(_text(facts["name"]), "class"),
        model,
        calibration,
        _text(facts["method"]),
        facts["prior"],
        _text(facts["source"]),
        facts["mid"] and checked_mid(_text(facts["mid"])),
        facts["flag"] and _text(facts["flag"]),
        facts["recall"] and _number(facts["recall"]),
        [
            Crop(pack.read(f"{number}/{rank}.jpg"), [*map(_number, (x0, y0, x1, y1))])
            for rank, (x0, y0, x1, y1) in enumerate(facts["examples"])
        ],
        [*map(_evaluation, facts["grades"])],
        checkpoint=checkpoint,
        engine=facts["engine"],
        depth=_depth(facts["depth"]) if "depth" in facts else engine.bulk_defaults.depth_for(classes),
        tag_role=tag_role,
        tag=facts.get("tag") and checked(_text(facts["tag"]), "tag"),
    )


def _depth(facts: dict[str, Any]) -> Depth:
    depth = Depth(**{name: value and _number(value) for name, value in dict(facts).items()})
    Recipe(budget=depth.budget, floor=depth.floor)  # It checks their ranges.
    require("a rate of false alarms", 1 if depth.false_alarms is None else depth.false_alarms, 1e-9, 1000)
    return depth


def _without_local_path(checkpoint: Checkpoint) -> Checkpoint:
    path = Path(checkpoint.name)
    name = path.name if path.is_absolute() else checkpoint.name
    return checkpoint._replace(name=name, naming=checkpoint.naming and _without_local_path(checkpoint.naming))


def _checkpoint(facts: dict[str, Any]) -> Checkpoint:
    name, revision, digest, dimensions = (facts[field] for field in Checkpoint._fields[:-1])
    naming = _checkpoint(facts["naming"] | {"naming": None}) if facts.get("naming") else None
    return Checkpoint(_text(name), revision and _text(revision), _text(digest), int(dimensions), naming)


def _evaluation(facts: dict[str, Any]) -> EvalResult:
    values = [facts["score"][field.name] for field in fields(ClassScore)]
    score: list[Any] = [
        [*map(_number, value)] if isinstance(value, list) else value and _number(value) for value in values
    ]
    if len(score[-1]) != len(score[-2]):
        raise ValueError("a curve is cut off")
    dataset, split, level = (_text(facts[name]) for name in ("dataset", "split", "level"))
    return EvalResult(
        dataset, split, int(facts["pictures"]), level, dict(facts["settings"]), ClassScore(*score)
    )


def _number(value: Any) -> Any:
    if not math.isfinite(value) or abs(value) > 1e9:
        raise ValueError("a number is out of range")
    return value


def _text(value: Any) -> str:
    if not isinstance(value, str) or "\0" in value or len(value.encode()) > 2000:
        raise ValueError("some text is not text")
    return value
