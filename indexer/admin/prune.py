"""Implements `prune`: looks on disk for each missing file, and deletes only those that are really gone."""

import functools
import os
from collections import Counter
from dataclasses import replace

from sightdb.indexer.media import sources
from sightdb.indexer.sweep.presence import Presence, is_in_an_empty_folder
from sightdb.results import Pruned
from sightdb.store.admin.prune import count_prunable, delete_missing
from sightdb.store.postgres.database import Database
from sightdb.store.results import files


def prune(database: Database, dry_run: bool) -> Pruned:
    """Delete the rows of files that are gone, restore those that are back unchanged, and count both."""
    gone_ids, found_ids, presence = list[int](), list[int](), Presence()
    folders, spared = Counter[str](), Counter[str]()

    @functools.cache
    def outermost_absent(folder: str) -> str:
        parent = os.path.dirname(folder)
        return folder if sources.is_url(folder) or os.path.exists(parent) else outermost_absent(parent)

    may_be_unmounted = functools.cache(lambda folder: is_in_an_empty_folder(os.path.join(folder, "file")))
    for file in files.known_files(database, only_missing=True):
        folder = os.path.dirname(file.path)
        if file.dropped or (presence.is_gone(file.path) and not may_be_unmounted(folder)):
            gone_ids.append(file.id)
            folders[outermost_absent(folder)] += 1
        elif (stamp := presence.stamp(file.path)) is None:
            spared[outermost_absent(folder)] += 1
        elif stamp == file.stamp:
            found_ids.append(file.id)
    if dry_run:
        with database.transaction() as connection:
            counts = count_prunable(connection, gone_ids)
    else:
        counts = delete_missing(database, gone_ids, found_ids)
    return replace(counts, folders=dict(folders.most_common()), spared=dict(spared.most_common()))
