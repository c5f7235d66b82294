"""Makes new versions of classes from stored weights: with a new depth or prior, or as they once were."""

from collections.abc import Sequence

import numpy as np
from sqlalchemy import Connection

from sightdb.errors import SightdbError
from sightdb.store.catalog import classes, history, registry, renewal, stored
from sightdb.store.catalog.depth import Depth
from sightdb.store.catalog.registry import NewModel
from sightdb.store.postgres.locks import stop_writers

_BATCH_SIZE = 1000


def revise(connection: Connection, class_ids: Sequence[int], depth: Depth, prior: float | None) -> None:
    """Give classes another depth or prior. One that has them already stays as it is."""
    stop_writers(connection)
    for first in range(0, len(class_ids), _BATCH_SIZE):
        revised = []
        for old in stored.stored_models(connection, class_ids[first : first + _BATCH_SIZE], True):
            new = old.with_prior(prior) if prior and np.float32(prior) != np.float32(old.prior) else old
            new = new._replace(depth=depth.with_defaults(old.depth))
            if _as_stored(new) != _as_stored(old):
                revised.append(new)
        if revised:
            registry.register(connection, revised, replace=True)


def _as_stored(model: NewModel) -> list[float]:
    values = [model.prior, model.depth.budget, model.depth.floor_for(model.calibration)]
    return [*np.array(values, np.float32).tolist()]


def unrefined(connection: Connection, class_id: int, version_id: int) -> NewModel:
    """Return an earlier version of a class, with the prior and depth that the class has now."""
    (active,) = stored.stored_models(connection, [class_id], False)
    (earlier,) = stored.stored_models(connection, [class_id], True, version_id)
    earlier = earlier if earlier.prior == active.prior else earlier.with_prior(active.prior)
    return earlier._replace(depth=active.depth)


def restore(connection: Connection, name: str, number: int) -> None:
    """Copy an earlier version, with its prior, depth, examples and evaluations, as the class's newest."""
    stop_writers(connection)
    (class_id,) = classes.class_ids(connection, [name])
    version_id = history.version_id(connection, name, number)
    if version_id != stored.lineage(connection, class_id)[0]:
        (earlier,) = stored.stored_models(connection, [class_id], True, version_id)
        registry.register(connection, [earlier], True)
        if class_id in renewal.outdated_classes(connection):  # The next sweep would replace it again.
            renewal.keep_as_they_are(connection, [earlier.name])


def undo_refinement(connection: Connection, class_id: int, name: str) -> None:
    """Bring back the model from before the last refinement, as a new version."""
    stop_writers(connection)
    if len(lineage := stored.lineage(connection, class_id)) < 2:
        raise SightdbError(f"{name!r} has not been refined")
    registry.register(connection, [unrefined(connection, class_id, lineage[1])], replace=True)
