"""Decides what a walk skips: the private folders of storage systems and photo tools, and users' globs."""

import fnmatch
import functools
import os
import re
from collections.abc import Callable, Mapping, Sequence

_SIDE_FOLDERS = (
    *("@eaDir", "@tmp", "@sharebin", "#recycle", "#snapshot"),  # Synology
    *("@Recycle", "@Recently-Snapshot", "@Transcode", "~snapshot"),  # QNAP and NetApp
    *("$RECYCLE.BIN", "RECYCLER", "System Volume Information", "lost+found"),
    *("__MACOSX", "Network Trash Folder", "Temporary Items"),
    *("*.lrdata", "*.lrcat-data", "CaptureOne/Cache", "iPod Photo Cache"),  # Previews
    *(f"*.photoslibrary/{name}" for name in ("resources", "private", "scopes", "Thumbnails", "Previews")),
    *(f"*.{kind}/{name}" for kind in ("photolibrary", "aplibrary") for name in ("Thumbnails", "Previews")),
    "M4ROOT/THMBNL",  # Sony cameras
)
_SIDE_FOLDER = re.compile(
    "(?:^|/)(?:" + "|".join(re.escape(name).replace(r"\*", "[^/]*") for name in _SIDE_FOLDERS) + r")\Z",
    re.IGNORECASE,
)


class Exclusions:
    """Tests paths for exclusion. `globs` maps a folder to the patterns that apply anywhere below it."""

    def __init__(self, globs: Mapping[str, Sequence[str]]) -> None:
        self._globs = globs

    def covers_below(self, folder: str, relative: str, is_folder: bool) -> bool:
        """Return whether a path at any depth below a folder is excluded, or any folder on the way."""
        *parents, name = filter(None, relative.split("/"))
        for parent in parents:
            if self.covers(folder, parent, True):
                return True
            folder = os.path.join(folder, parent)
        return self.covers(folder, name, is_folder)

    def covers(self, folder: str, name: str, is_folder: bool) -> bool:
        """Return whether an entry is excluded. A glob may match its name, relative or absolute path."""
        path = os.path.join(folder, name)
        if is_folder and _SIDE_FOLDER.search(path):
            return True
        for top, globs in self._globs.items():
            if path.startswith(prefix := os.path.join(top, "")):
                forms = (name, path.removeprefix(prefix), path)
                if any(map(_matcher(*globs), forms)):
                    return True
        return False


@functools.cache
def _matcher(*globs: str) -> Callable[[str], object]:
    plain = (glob.removeprefix("./").removeprefix("**/").rstrip("/") for glob in globs)
    return re.compile("|".join(map(fnmatch.translate, plain)), re.IGNORECASE).match
