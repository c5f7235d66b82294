"""Copies or links the matching files into a folder, in the subfolders that they have in the library."""

from sqlalchemy import Connection

from sightdb.indexer.formats.exports.folder import Folder
from sightdb.indexer.formats.exports.names import library_root, mirrored_name
from sightdb.indexer.formats.exports.selection import Selection, sources


def write_folder(folder: Folder, connection: Connection, selection: Selection) -> int:
    """Put each file that has a selected frame in the folder, and count them."""
    root = library_root(connection)
    matching = sources(connection, selection.frames_showing_classes)
    files = {mirrored_name(source.path, root): source for source in matching}
    folder.claim(connection, files)
    return len(folder.write_each(files, folder.copy))
