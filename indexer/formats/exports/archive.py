"""Streams originals as a ZIP archive, with the names that an exported folder gives them."""

import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from types import SimpleNamespace
from typing import Any, BinaryIO

from sightdb.errors import SightdbError
from sightdb.text import as_text, escape_undecodable

LEFT_OUT = "sightdb left these out.txt"
_BLOCK_BYTES = 1 << 20


def zip_blocks(
    frame_ids: Mapping[str, int], open_original: Callable[[int], AbstractContextManager[BinaryIO]]
) -> Iterator[bytes]:
    """Yield an archive that holds, under each name, that frame's file. Memory stays flat.

    Files that cannot be opened are listed, with the cause, in a last entry.
    """
    written, causes = list[bytes](), list[str]()

    def write(block: bytes) -> int:
        written.append(block)
        return len(block)

    def drain() -> bytes:
        blocks, written[:] = b"".join(written), []
        return blocks

    stream: Any = SimpleNamespace(write=write, flush=lambda: None)
    with zipfile.ZipFile(stream, "w") as archive:
        for name, frame_id in frame_ids.items():
            try:
                with (
                    open_original(frame_id) as file,
                    archive.open(as_text(name), "w", force_zip64=True) as entry,
                ):
                    while block := file.read(_BLOCK_BYTES):
                        entry.write(block)
                        yield drain()
            except SightdbError as error:
                causes.append(escape_undecodable(str(error)) + "\n")
        if causes:
            archive.writestr(LEFT_OUT, "".join(causes))
    yield drain()
