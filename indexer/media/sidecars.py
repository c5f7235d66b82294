"""Finds the XMP files that photo managers keep beside an original, and reads the rotation in them."""

import os
from collections.abc import Container, Iterator
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

SUFFIXES = (".xmp", ".XMP", ".Xmp")
_LIVE_PHOTO_CLIPS = (".mov", ".mp4")  # Beside such a clip, `a.xmp` describes the still.
MAX_BYTES = 16 << 20
_DESCRIPTIONS = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}Description"
_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}RDF"
_ORIENTATION = "{http://ns.adobe.com/tiff/1.0/}Orientation"
_FOR_EXTENSION = "{http://ns.adobe.com/photoshop/1.0/}SidecarForExtension"
_RAW_FILE_NAME = "{http://ns.adobe.com/camera-raw-settings/1.0/}RawFileName"


def sidecar_orientation(path: str, siblings: Container[str] | None = None) -> int | None:
    """Return the EXIF orientation in a local file's sidecar: `a.jpg.xmp`, or else `a.xmp`.

    `siblings` holds the names in the folder of `path`, which must then be a real path. With it, a file
    that has no sidecar costs no system call.
    """
    if siblings is None and os.path.islink(path):
        path = os.path.realpath(path)
    for _, properties in _sidecars(path, siblings):
        if (value := properties.get(_ORIENTATION)) in tuple("12345678"):
            return int(value)
    return None


def existing_sidecars(path: str) -> list[str]:
    """Return the paths of the sidecars that describe a local file."""
    return [sidecar for sidecar, _ in _sidecars(path, None)]


def _sidecars(path: str, siblings: Container[str] | None) -> Iterator[tuple[str, dict[str, str]]]:
    folder, name = os.path.split(path)
    stem, extension = os.path.splitext(name)
    bases = [name] if extension.lower() in _LIVE_PHOTO_CLIPS else [name, stem]
    for candidate in (base + suffix for base in bases for suffix in SUFFIXES):
        if siblings is not None and candidate not in siblings:
            continue
        if not os.path.isfile(sidecar := os.path.join(folder, candidate)):
            continue
        properties = _read_properties(sidecar)
        # A raw file and the JPEG that was developed from it share a stem, but not an orientation.
        described = properties.get(_FOR_EXTENSION) or properties.get(_RAW_FILE_NAME, "").rpartition(".")[2]
        if described.lower() in ("", extension[1:].lower()):
            yield sidecar, properties


def _read_properties(path: str) -> dict[str, str]:
    """Return the top-level properties of an XMP file. One that is damaged has none."""
    try:
        with open(path, "rb") as file:
            root: Element = ElementTree.fromstring(file.read(MAX_BYTES))
    except OSError, ParseError, ValueError, LookupError:
        return {}
    properties: dict[str, str] = {}
    for graph in root.iter(_RDF):
        for description in graph.findall(_DESCRIPTIONS):
            properties |= description.attrib
            properties |= {child.tag: (child.text or "").strip() for child in description}
    return properties
