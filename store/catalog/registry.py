"""Registers classes and new versions of them, with their examples, evaluations and checkpoints."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace as with_changes
from typing import Any, NamedTuple

from sqlalchemy import Connection, exists, func, select, update
from sqlalchemy.dialects.postgresql import insert

from sightdb.detect.arrays import Records
from sightdb.detect.calibration import CALIBRATION
from sightdb.detect.interface import FlatModel
from sightdb.engine_registry import DEFAULT_ENGINE
from sightdb.errors import SightdbError
from sightdb.results import Crop
from sightdb.store.catalog.classes import ids_by_key
from sightdb.store.catalog.depth import THOROUGH, Depth
from sightdb.store.catalog.evaluations import EvalResult, record_evaluations
from sightdb.store.catalog.names import checked, folded
from sightdb.store.catalog.versions import fingerprint
from sightdb.store.postgres.expressions import intern, is_in
from sightdb.store.postgres.locks import stop_writers
from sightdb.store.postgres.schema import checkpoint, class_, example, milestone, model_version

_HAD_A_CLASS = "had a class"
TAG_ROLES = ("general", "kind", "finer", "scene")
PLAIN_COLUMNS = (
    "engine",
    "prior",
    "source",
    "flag",
    "recall",
    "training_run_id",
    "refined_from",
    "tag_role",
    "tag",
)
"""The fields of `NewModel` that `model_version` stores as they are."""


class Checkpoint(NamedTuple):
    """A pretrained model. The digest of its weights identifies it, wherever they are stored."""

    name: str
    """A Hugging Face model id, or a folder."""
    revision: str | None
    digest: str
    dimensions: int
    naming: Checkpoint | None = None
    """A detector's image-text model: one, NO_NAMING, or None if its classes predate that choice."""

    @property
    def key(self) -> str:
        """Identifies the weights of both models."""
        return self.digest + (self.naming.digest if self.naming else "")

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"naming": self.naming and self.naming.as_json()}


NO_NAMING = Checkpoint("none", None, "none", 0)


class NewModel(NamedTuple):
    """A model with all that is stored beside it, ready to become a class's next version."""

    name: str
    model: FlatModel
    calibration: Records
    """One CALIBRATION record."""
    method: str
    """How it was calibrated."""
    prior: float
    source: str
    mid: str | None = None
    """If None, an existing class keeps its MID."""
    flag: str | None = None
    recall: float | None = None
    examples: Sequence[Crop] = ()
    """Best fitting first."""
    evaluations: Sequence[EvalResult] = ()
    training_run_id: int | None = None
    training_digest: bytes | None = None
    """A digest of its examples and recipe, by which a resumed run skips it. The column is `lesson`."""
    checkpoint: Checkpoint | None = None
    """If its engine has one."""
    refined_from: int | None = None
    """The id of the version that it was refined from, which an undo restores."""
    depth: Depth = Depth()
    engine: str = DEFAULT_ENGINE
    tag_role: str | None = "kind"
    """One of TAG_ROLES, or None if it is never published as a tag."""
    tag: str | None = None
    """The name that it shares with its synonyms, if that is not the class's."""

    def with_prior(self, prior: float) -> NewModel:
        """Return the model with its odds, and the confidences of its evaluations, scaled to a new prior."""
        ratio, calibration = prior / self.prior, self.calibration.copy()
        calibration["log_odds"] += math.log(ratio)
        results = []
        for result in self.evaluations:
            scaled = [ratio * old / (ratio * old + 1 - old) for old in result.score.confidences]
            results.append(result._replace(score=with_changes(result.score, confidences=scaled)))
        return self._replace(calibration=calibration, prior=prior, evaluations=results, recall=None)


def check_names(connection: Connection, names: Sequence[str], replace: bool) -> None:
    """Raise unless classes of these names can be registered together."""
    keys = [folded(checked(name, "class")) for name in names]
    for key, times in Counter(keys).most_common(1):
        if times > 1:
            raise SightdbError(f"{times} of these models are named {key!r}; give each its own name or MID")
    taken = connection.scalars(select(class_.c.name).where(is_in(class_.c.folded_name, keys))).all()
    if taken and not replace:
        more = f" (and {len(taken) - 1} more)" if len(taken) > 1 else ""
        raise SightdbError(
            f"the class {taken[0]!r}{more} already exists; add --replace to make a new version"
        )


def register(connection: Connection, models: Sequence[NewModel], replace: bool) -> None:
    """Add classes, or with `replace` new versions of them, in a fixed number of round trips."""
    stop_writers(connection)
    check_names(connection, [new.name for new in models], replace)
    keys = [folded(new.name) for new in models]
    named = [{"name": new.name.strip(), "folded_name": folded(new.name), "mid": new.mid} for new in models]
    added = insert(class_)
    linked = {"mid": func.coalesce(added.excluded.mid, class_.c.mid)}
    connection.execute(added.on_conflict_do_update(index_elements=["folded_name"], set_=linked), named)
    connection.execute(insert(milestone).values(name=_HAD_A_CLASS).on_conflict_do_nothing())
    ids = ids_by_key(connection, keys)
    is_current = model_version.c.active & is_in(model_version.c.class_id, [*ids.values()])
    retire = update(model_version).where(is_current)
    inherited = model_version.c["class_id", "number", *Depth._fields]
    retired = connection.execute(retire.values(active=False).returning(*inherited)).all()
    numbers = {class_id: number for class_id, number, *_ in retired}
    depths = {class_id: Depth(*depth) for class_id, _, *depth in retired}
    in_use = {new.checkpoint for new in models if new.checkpoint}
    checkpoints = {used: _checkpoint_id(connection, used) for used in in_use}
    rows = [
        {
            "class_id": ids[key],
            "number": numbers.get(ids[key], 0) + 1,
            "active": True,
            "checkpoint_id": new.checkpoint and checkpoints[new.checkpoint],
            **_version_columns(new, new.depth.with_defaults(depths.get(ids[key], THOROUGH))),
        }
        for key, new in zip(keys, models, strict=True)
    ]
    connection.execute(insert(model_version), rows)
    active = select(model_version.c.class_id, model_version.c.id).where(is_current)
    versions: dict[int, int] = dict(connection.execute(active).all())
    by_version = {versions[ids[key]]: new for key, new in zip(keys, models, strict=True)}
    crops = [
        {"model_version_id": version, "rank": rank, **vars(crop)}
        for version, new in by_version.items()
        for rank, crop in enumerate(new.examples)
    ]
    if crops:
        connection.execute(insert(example), crops)
    results = [(version, result) for version, new in by_version.items() for result in new.evaluations]
    record_evaluations(connection, results)


def _checkpoint_id(connection: Connection, pretrained: Checkpoint) -> int:
    return intern(connection, checkpoint, key=pretrained.key, **pretrained.as_json())


def relocate(connection: Connection, moved: Checkpoint) -> None:
    """Update the names and revisions of a stored detector and naming model, whose weights have moved."""
    place = {"name": moved.name, "revision": moved.revision}
    connection.execute(update(checkpoint).where(checkpoint.c.digest == moved.digest).values(place))
    if moved.naming:
        has_naming = checkpoint.c.naming["digest"].astext == moved.naming.digest
        connection.execute(update(checkpoint).where(has_naming).values(naming=moved.naming.as_json()))


def checkpoint_of(connection: Connection, checkpoint_id: int) -> Checkpoint:
    """Return the stored checkpoint with this id."""
    query = select(*checkpoint.c[Checkpoint._fields]).where(checkpoint.c.id == checkpoint_id)
    *detector, naming = connection.execute(query).one()
    return Checkpoint(*detector)._replace(naming=naming and Checkpoint(**naming))


def active_checkpoints(connection: Connection) -> list[Checkpoint]:
    """Return the checkpoints that active versions use, oldest first."""
    is_used = exists().where(model_version.c.checkpoint_id == checkpoint.c.id, model_version.c.active)
    ids = connection.scalars(select(checkpoint.c.id).where(is_used).order_by(checkpoint.c.id)).all()
    return [checkpoint_of(connection, checkpoint_id) for checkpoint_id in ids]


def linked_mids(connection: Connection, digest: str) -> set[str | None]:
    """Return the MIDs of the classes whose active version uses the checkpoint with this digest."""
    query = select(class_.c.mid).select_from(class_.join(model_version).join(checkpoint))
    return {*connection.scalars(query.where(model_version.c.active, checkpoint.c.digest == digest))}


def register_if_first(connection: Connection, models: Callable[[], Sequence[NewModel]]) -> int:
    """Register the models if the store has never had a class, and return how many were added."""
    had_a_class = select(exists().where(milestone.c.name == _HAD_A_CLASS))
    if not connection.scalar(had_a_class):
        stop_writers(connection)
        if not connection.scalar(had_a_class):
            first = models()
            register(connection, first, replace=False)
            return len(first)
    return 0


def _version_columns(new: NewModel, depth: Depth) -> dict[str, Any]:
    return {
        "arrays": [array.tobytes() for array in new.model],
        **dict(zip(CALIBRATION.names or (), new.calibration.item(), strict=True)),
        **depth._replace(floor=depth.floor_for(new.calibration))._asdict(),
        "calibration": new.method,
        **{name: getattr(new, name) for name in PLAIN_COLUMNS},
        "lesson": new.training_digest,
        "fingerprint": fingerprint(new.model),
        "component_count": new.model.component_count,
        "part_count": new.model.part_count,
    }
