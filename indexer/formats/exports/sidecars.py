"""Merges each file's tags into its XMP sidecar, as keywords. No original is opened for writing."""

import logging
import os
import stat
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import Connection

from sightdb.errors import UnreadableFileError
from sightdb.indexer.formats import xmp
from sightdb.indexer.formats.exports.folder import Folder, creating_folder
from sightdb.indexer.formats.exports.names import library_root, mirrored_name
from sightdb.indexer.formats.exports.selection import Selection, Source, rows, sources
from sightdb.indexer.media import pictures
from sightdb.indexer.media.sidecars import MAX_BYTES, SUFFIXES, existing_sidecars
from sightdb.indexer.media.sources import require_stamp
from sightdb.saving import saving
from sightdb.store.postgres.expressions import below, raw, real
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.search.statements import array_literal
from sightdb.text import as_text

log = logging.getLogger(__name__)

_HOLDS_FILES = f"SELECT FROM {SCHEMA}.file WHERE raw_path > %b AND raw_path < %b LIMIT 1"


@dataclass
class _Sidecar:
    """What goes into one sidecar. `a.xmp` may serve both `a.jpg` and `a.png`."""

    beside_original: str
    """Its path in the library, where it may exist already."""
    sources: list[Source] = field(default_factory=list)
    keywords: set[str] = field(default_factory=set)


def write_folder(folder: Folder, connection: Connection, selection: Selection) -> int:
    """Write the sidecars, and count those that changed.

    In a folder that holds indexed files, they go beside those files. Any other folder gets the library's
    subfolders, with sidecars that can be copied over the library's own.
    """
    is_in_library = raw(connection).execute(_HOLDS_FILES, below(str(folder.root))).fetchone() is not None
    root = str(folder.root) if is_in_library else library_root(connection)
    if not is_in_library:
        log.warning("%s holds no indexed file, so its sidecars are laid out as %s is.", folder.root, root)
    selected = sources(connection, selection.frames)
    reachable = [source for source in selected if source.path.startswith(os.path.join(root, ""))]
    if len(reachable) < len(selected):
        log.warning("Files outside %s get no sidecar: %d.", root, len(selected) - len(reachable))
    scope = _tags_of_classes(connection, selection.classes) if selection.classes else None
    keywords, sidecars = _keywords(connection, selection, scope), dict[str, _Sidecar]()
    for source in reachable:
        for path in _sidecar_paths(source.path, folder.options.short_names):
            sidecar = sidecars.setdefault(mirrored_name(path, root), _Sidecar(path))
            sidecar.sources.append(source)
            sidecar.keywords.update(keywords[as_text(source.path)])
    changed = []
    folder.write_each(sidecars, lambda name, one: changed.append(_merge(folder.root / name, one, scope)))
    return sum(changed)


def _tags_of_classes(connection: Connection, class_ids: Sequence[int]) -> set[str]:
    """Return the names under which classes are published, which may be plainer than their own."""
    statement = f"""
        SELECT coalesce(v.tag, c.name) FROM {SCHEMA}.class c
        JOIN {SCHEMA}.model_version v ON v.class_id = c.id WHERE c.id = ANY({array_literal(class_ids)})
    """
    return {tag for (tag,) in rows(connection, statement)}


def _keywords(
    connection: Connection, selection: Selection, scope: Collection[str] | None
) -> defaultdict[str, list[str]]:
    """Return the selected files' tags, by their paths as the views write them."""
    statement = f"""
        SELECT path, tag FROM public.tags WHERE confidence >= {real(selection.min_confidence)}
        AND path = ANY(ARRAY(SELECT DISTINCT path FROM ({selection.frames}) frames))
    """
    keywords, wanted = defaultdict[str, list[str]](list), {tag.lower() for tag in scope or ()}
    for path, tag in rows(connection, statement):
        if scope is None or tag.lower() in wanted:
            keywords[path].append(tag)
    return keywords


def _sidecar_paths(path: str, short_names: bool) -> list[str]:
    """Use the sidecars that exist, since a new one under the other name would hide them from Immich."""
    existing = existing_sidecars(path)
    if not short_names:
        return existing or [path + ".xmp"]
    stem = os.path.splitext(path)[0]
    short = next(filter(os.path.isfile, (stem + suffix for suffix in SUFFIXES)), stem + ".xmp")
    return [*dict.fromkeys([*existing, short])]


def _merge(target: Path, sidecar: _Sidecar, scope: Collection[str] | None) -> bool:
    """Return whether the sidecar had to be written."""
    earlier = target if os.path.lexists(target) else Path(sidecar.beside_original)
    if not (sidecar.keywords or os.path.lexists(earlier)):
        return False
    for source in sidecar.sources:
        require_stamp(*source)
    document = xmp.Document(_read(earlier) if os.path.lexists(earlier) else b"", earlier)
    if not document.set_keywords(sidecar.keywords, scope, lambda: xmp.embedded(sidecar.sources[0].path)):
        return False
    if target.exists() and not target.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH):
        raise UnreadableFileError(target, "it is read-only")
    with creating_folder(target), saving(target) as file:
        file.write(document.serialise())
    return True


def _read(path: Path) -> bytes:
    with pictures.reading(path) as file:
        if len(content := file.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise UnreadableFileError(path, f"it is larger than {MAX_BYTES >> 20} MB")
        return content
