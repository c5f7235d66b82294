"""Finds, describes, links, renames and removes classes."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import fields

from sqlalchemy import Connection, Integer, cast, column, delete, func, literal, select, table, update

from sightdb.detect.arrays import Ints
from sightdb.detect.neural import vocabulary
from sightdb.errors import SightdbError
from sightdb.result_lists import Results
from sightdb.results import ClassInfo
from sightdb.store.catalog.names import as_id, checked, folded, without_id
from sightdb.store.postgres.expressions import is_in
from sightdb.store.postgres.locks import stop_writers
from sightdb.store.postgres.schema import class_, detection, file_frame, forest_node, model_version

_LETTERS_COMPARED, _NAMES_COMPARED = 16, 300


def ids_by_key(connection: Connection, keys: Sequence[str]) -> dict[str, int]:
    """Return the class id of each of the case-folded names that has one."""
    found = select(class_.c.folded_name, class_.c.id).where(is_in(class_.c.folded_name, keys))
    return dict(connection.execute(found).all())


def existing(connection: Connection, names: Sequence[str]) -> dict[str, str | None]:
    """Return the names that belong to a class, each with that class's MID."""
    is_named = is_in(class_.c.folded_name, [*map(folded, names)])
    found = dict(connection.execute(select(class_.c.folded_name, class_.c.mid).where(is_named)).all())
    return {name: found[folded(name)] for name in names if folded(name) in found}


def class_ids(connection: Connection, names: Sequence[str]) -> list[int]:
    """Return the id of each named class. An unknown name raises an error that suggests similar ones."""
    keys = [folded(checked(name, "class")) for name in names]
    ids = ids_by_key(connection, keys)
    for name, key in zip(names, keys, strict=True):
        if key not in ids:
            raise SightdbError(no_such_class(connection, name))
    return [ids[key] for key in keys]


def no_such_class(connection: Connection, name: str) -> str:
    """Return the message for an unknown name, which suggests similar ones."""
    nearest = similar_names(connection, name)
    hint = f"did you mean {' or '.join(map(repr, nearest))}? " if nearest else ""
    return f"there is no class {name!r}; {hint}`sightdb class list` shows them all"


def similar_names(connection: Connection, word: str, cutoff: float = 0.6) -> list[str]:
    """Return similar names. Postgres shortlists them by shared bigrams, since difflib is slow on 100,000."""
    name, key = class_.c.folded_name, folded(word)
    pairs = {key[i : i + 2] for i in range(min(len(key), _LETTERS_COMPARED))}
    shared = sum((cast(func.strpos(name, pair) > 0, Integer) for pair in sorted(pairs)), literal(0))
    likely = select(name).order_by(shared.desc(), func.abs(func.length(name) - len(key)), name)
    return difflib.get_close_matches(
        key, connection.scalars(likely.limit(_NAMES_COMPARED)).all(), cutoff=cutoff
    )


def find(connection: Connection, words: str, limit: int | None) -> Sequence[int]:
    """Return, by name, the ids of the classes that have this MID, or all of the words in their name."""
    name, mid = class_.c.folded_name, as_id(words)
    has_words = [func.strpos(name, word) > 0 for word in folded(words).split()]
    matches = [(class_.c.mid == mid) | (name == folded(words))] if mid else has_words
    return connection.scalars(select(class_.c.id).where(*matches).order_by(name).limit(limit)).all()


def of_entries(
    connection: Connection, indices: Iterable[int]
) -> dict[int, list[tuple[int, str, str | None]]]:
    """Return the id, name and MID of the classes that stand for each of these everyday entries, if any do."""
    wanted = [vocabulary.entries()[index] for index in indices]
    names = (name for entry in wanted for name in (entry.name, *entry.aliases))
    keys = {gap.join(re.split("[ -]", name)) for name in names for gap in (" ", "", "-", "_")}
    keys |= {entry.name for entry in wanted}
    ids = [mid for entry in wanted for mid in entry.ids]
    is_candidate = is_in(class_.c.folded_name, [*keys]) | is_in(class_.c.mid, ids)
    found = defaultdict(list)
    for class_id, name, mid in connection.execute(select(*class_.c["id", "name", "mid"]).where(is_candidate)):
        if (index := vocabulary.find(without_id(name), mid)) is not None:
            found[index].append((class_id, name, mid))
    return dict(found)


def class_names(connection: Connection, ids: Sequence[int] | Ints) -> dict[int, str]:
    """Return each class's name, by id."""
    found = connection.execute(select(class_.c.id, class_.c.name).where(is_in(class_.c.id, ids)))
    return dict(found.all())


def describe(connection: Connection, ids: Sequence[int] | None = None) -> Results[ClassInfo]:
    """Return the classes with these ids, or all, sorted by name."""
    view = table("classes", *(column(field.name) for field in fields(ClassInfo)), schema="public")
    query = select(view).join(class_, class_.c.name == view.c.name).order_by(class_.c.folded_name)
    if ids is not None:
        query = query.where(is_in(class_.c.id, ids))
    return Results((ClassInfo(*row) for row in connection.execute(query)), ClassInfo)


def mids(connection: Connection, ids: Sequence[int] | Ints) -> dict[int, str | None]:
    """Return each class's MID, by id."""
    return dict(connection.execute(select(class_.c.id, class_.c.mid).where(is_in(class_.c.id, ids))).all())


def link(connection: Connection, class_id: int, mid: str | None) -> None:
    """Set or clear a class's MID."""
    connection.execute(update(class_).where(class_.c.id == class_id).values(mid=mid))


def rename(connection: Connection, class_id: int, name: str) -> None:
    """Give a class a name that no other has. Its tag follows, as does the forest, which knows it by name."""
    name = checked(name, "class")
    stop_writers(connection)
    if ids_by_key(connection, [folded(name)]).get(folded(name), class_id) != class_id:
        raise SightdbError(f"the class {name!r} already exists; pick another name, or rename that one first")
    old_key = folded(class_names(connection, [class_id])[class_id])
    leaves = {folded(leaf): leaf for leaf in connection.scalars(select(forest_node.c.name)) if leaf}
    if old_key in leaves and (folded(name) == old_key or folded(name) not in leaves):
        connection.execute(update(forest_node).filter_by(name=leaves[old_key]).values(name=name))
    connection.execute(update(model_version).filter_by(class_id=class_id).values(tag=None))
    connection.execute(update(class_).filter_by(id=class_id).values(name=name, folded_name=folded(name)))


def count_detections(connection: Connection, ids: Sequence[int]) -> int:
    """Count the classes' rows as the `detections` view does, but including those of missing files."""
    joined = detection.join(file_frame, file_frame.c.frame_id == detection.c.frame_id)
    query = select(func.count()).select_from(joined).where(is_in(detection.c.class_id, ids))
    return connection.execute(query).scalar_one()


def remove(connection: Connection, ids: Sequence[int]) -> None:
    """Delete classes, with their versions, detections and APs."""
    stop_writers(connection)
    connection.execute(delete(class_).where(is_in(class_.c.id, ids)))
