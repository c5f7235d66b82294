"""Downloads a checkpoint from the Hugging Face hub, and finds the copies that this machine already has.

The hub's own client starts a file again when its process was interrupted, so the transfer is done here.
"""

import hashlib
import json
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from sightdb.detect.neural.runtime import cache
from sightdb.errors import SightdbError

log = logging.getLogger(__name__)

_SUFFIXES = (".json", ".txt", ".safetensors")  # Weights in any other form could hold code.
_CHECKSUMS = ".checksums"
"""The hub's checksum of each file. It is written before them, so that a download in part shows as damaged."""
_TIMEOUT_S = 30
_REPORTS = 10


def local_copies(name: str, revision: str | None) -> Iterator[Path]:
    """Yield the folders that may hold the model: ours, then the one in the hub client's cache.

    Each is named for its revision. With no revision, the newest of ours comes first.
    """
    ours = [_folder(name, revision)] if revision else _folder(name, "").glob("*/")
    for folder in sorted(filter(Path.is_dir, ours), key=os.path.getmtime, reverse=True):
        if _is_intact(folder):
            yield folder
    theirs = Path(_client().constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}")
    if not revision and (theirs / "refs" / "main").exists():
        revision = (theirs / "refs" / "main").read_text()
    if revision and (theirs / "snapshots" / revision).is_dir():
        yield theirs / "snapshots" / revision


def download(name: str, revision: str | None) -> Path:
    """Fetch whichever files of the revision, by default the latest, are missing or damaged."""
    client = _client()
    try:
        info = client.HfApi().model_info(name, revision=revision, timeout=_TIMEOUT_S)
        names = [file.rfilename for file in info.siblings]
        urls = {
            file: f"{client.constants.ENDPOINT}/{name}/resolve/{info.sha}/{quote(file)}"
            for file in names
            if file.endswith(_SUFFIXES) and "/" not in file
        }
        metadata = {file: client.get_hf_file_metadata(url, timeout=_TIMEOUT_S) for file, url in urls.items()}
    except Exception as error:  # The client, and the HTTP library under it, have errors of their own.
        raise _unreachable(name, revision, error) from None
    folder = _folder(name, info.sha)
    with cache.writing(folder):
        folder.mkdir(exist_ok=True)
        (folder / _CHECKSUMS).write_text(json.dumps({file: metadata[file].etag for file in urls}))
        if missing := [file for file in urls if not _matches(folder / file, metadata[file].etag)]:
            megabytes = sum(metadata[file].size for file in missing) / 1e6
            log.info("Downloading %s (%.0f MB) to %s.", name, megabytes, folder)
        for file in missing:
            partial = folder / f"{file}.partial"
            try:
                _fetch(urls[file], partial, metadata[file].size)
            except _http_errors() as error:
                raise _unreachable(name, info.sha, error) from None
            if not _matches(partial, metadata[file].etag):
                partial.unlink()
                raise SightdbError(f"{file} of {name} arrived damaged; run the command again")
            partial.replace(folder / file)
    return folder


def _client() -> Any:
    import huggingface_hub.constants

    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    return huggingface_hub


def _http_errors() -> type[Exception]:
    from httpx2 import HTTPError

    return HTTPError


def _folder(name: str, revision: str) -> Path:
    return cache.cache_root() / "downloads" / name.replace("/", "--") / revision


def _fetch(url: str, partial: Path, size: int) -> None:
    """Append the rest of a file, and ask again for as long as each broken connection brought some of it."""
    with partial.open("ab") as file:
        while (start := file.tell()) < size:
            try:
                _append(url, file, size)
            except _http_errors():
                if file.tell() <= start:
                    raise
            if file.tell() <= start:
                break
        file.flush()
        os.fsync(file.fileno())


def _append(url: str, file: Any, size: int) -> None:
    client = _client()
    headers = client.utils.build_hf_headers() | {
        "Range": f"bytes={file.tell()}-",
        "Accept-Encoding": "identity",
    }
    request = {"headers": headers, "timeout": _TIMEOUT_S, "follow_redirects": True}
    with client.get_session().stream("GET", url, **request) as response:
        if response.raise_for_status().status_code != 206:  # The server sends the whole file.
            file.seek(file.truncate(0))
        for chunk in response.iter_bytes():
            before = file.tell()
            file.write(chunk)
            if size > 1e7 and _REPORTS * file.tell() // size > _REPORTS * before // size:
                log.info("Downloaded %.0f of %.0f MB.", file.tell() / 1e6, size / 1e6)


def _is_intact(folder: Path) -> bool:
    """A folder that was brought by hand has no checksums, and is taken as it is."""
    try:
        checksums = dict(json.loads((folder / _CHECKSUMS).read_bytes()))
    except FileNotFoundError:
        return True
    except TypeError, ValueError:
        return False
    return all(_matches(folder / file, checksum) for file, checksum in checksums.items())


def _matches(path: Path, checksum: str) -> bool:
    """The hub knows a large file by its SHA-256, and a small one by its Git object id."""
    if not path.exists():
        return False
    if len(checksum) == 64:
        return cache.file_digest(path).hex() == checksum
    content = path.read_bytes()
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest() == checksum


def _unreachable(name: str, revision: str | None, error: Exception) -> SightdbError:
    cause = str(error).partition("\n")[0][:200]
    if revision:
        command, place = (
            f"{name} --revision {revision}",
            f"copy the files in DIR to {_folder(name, revision)}",
        )
    else:
        command, place = name, "give DIR as the checkpoint"
    return SightdbError(
        f"the checkpoint {name} is no folder, and cannot be downloaded ({cause}); to bring it by hand, "
        f"run `hf download {command} --local-dir DIR` on another machine and {place}"
    )
