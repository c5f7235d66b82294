"""Edits the keywords of an XMP document, and leaves everything else in it as it is.

A keyword goes into three properties, since programs differ in which they read. In the two that hold paths
it lies under `sightdb`, which tells it from the user's own. `dc:subject` is flat, so the entries that were
added to it are listed in a property of ours.
"""

import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import NamedTuple, cast

from lxml import etree
from PIL import IptcImagePlugin
from PIL.ImageFile import ImageFile

from sightdb.errors import UnreadableFileError
from sightdb.indexer.media import pictures

KeywordPath = tuple[str, ...]
"""A keyword with its parents, from the top."""

_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_PARENT = "sightdb"
_EMPTY = f"""<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="{_RDF[1:-1]}">
 </rdf:RDF>
</x:xmpmeta>""".encode()
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_IPTC_KEYWORDS = (2, 25)


class _Property(NamedTuple):
    prefix: str
    namespace: str
    name: str
    container: str = "Bag"
    separator: str = ""
    """What stands between the parts of a path."""

    @property
    def tag(self) -> str:
        return f"{{{self.namespace}}}{self.name}"

    def entry(self, path: KeywordPath) -> str:
        """No separator can be escaped, so within a name it gives way to the other one, as in Immich."""
        stand_in = "|" if self.separator == "/" else "/"
        return self.separator.join(part.replace(self.separator, stand_in) for part in path)


_HIERARCHIES = (
    _Property("digiKam", "http://www.digikam.org/ns/1.0/", "TagsList", "Seq", "/"),
    _Property("lr", "http://ns.adobe.com/lightroom/1.0/", "hierarchicalSubject", "Bag", "|"),
)
_SUBJECT = _Property("dc", "http://purl.org/dc/elements/1.1/", "subject")
_ADDED = _Property("sightdb", "urn:sightdb:xmp/1.0/", "AddedSubjects")


class Document:
    """An XMP document. Blank content starts a new one. `name` is the file that errors blame."""

    def __init__(self, content: bytes, name: object) -> None:
        parser = etree.XMLParser(resolve_entities=False, strip_cdata=False)
        try:
            root = etree.fromstring(content if content.strip() else _EMPTY, parser)
        except etree.XMLSyntaxError as error:
            raise UnreadableFileError(name, f"it is not well-formed XML: {error.msg}") from None
        self._tree, graph = root.getroottree(), next(root.iter(_RDF + "RDF"), None)
        if graph is None or self._tree.docinfo.doctype:
            raise UnreadableFileError(name, "it is not XMP")
        self._graph, self._has_declaration = graph, b"<?xml" in content[:8]

    def keywords(self) -> list[KeywordPath]:
        """Return the user's own keywords, from whichever properties hold them."""
        paths: dict[KeywordPath, None] = {}
        for hierarchy in _HIERARCHIES:
            for entry in self._entries(hierarchy):
                if not entry.startswith(_PARENT + hierarchy.separator):
                    paths[tuple(entry.split(hierarchy.separator))] = None
        known = {_PARENT, *self._entries(_ADDED), *(part for path in paths for part in path)}
        return [*paths, *((entry,) for entry in self._entries(_SUBJECT) if entry not in known)]

    def set_keywords(
        self, names: Iterable[str], scope: Collection[str] | None, inherited: Callable[[], list[KeywordPath]]
    ) -> bool:
        """Make `names` sightdb's keywords, and return whether that changed the document.

        Its earlier ones are removed, or with `scope` only those among these names. Programs read only the
        first property that they find, in the sidecar before the picture. So a property that is new here
        starts with the user's keywords: the document's own, and if it had no paths at all, `inherited()`.
        """
        names, before = sorted({_NOT_XML.sub("\ufffd", name) for name in names}), self.serialise()
        absent = [item for item in (*_HIERARCHIES, _SUBJECT) if names and not self._entries(item)]
        own = self.keywords()
        if names and not any(map(self._elements, _HIERARCHIES)):
            own += inherited()
        for item in absent:
            self._add(item, [item.entry(path) if item.separator else path[-1] for path in own])
        for hierarchy in _HIERARCHIES:
            wanted = [hierarchy.entry((_PARENT, name)) for name in names]
            if scope is None:
                prefix = _PARENT + hierarchy.separator
                ours = {entry for entry in self._entries(hierarchy) if entry.startswith(prefix)}
            else:
                ours = {hierarchy.entry((_PARENT, name)) for name in scope}
            self._remove(hierarchy, ours.difference(wanted))
            self._add(hierarchy, wanted)
        outdated = {name for name in self._entries(_ADDED) if scope is None or name in scope} - {*names}
        self._remove(_ADDED, outdated)
        self._remove(_SUBJECT, outdated - {part for path in own for part in path})
        self._add(_ADDED, self._add(_SUBJECT, names))
        return self.serialise() != before

    def serialise(self) -> bytes:
        """Return the document in UTF-8."""
        return etree.tostring(self._tree, encoding="UTF-8", xml_declaration=self._has_declaration) + b"\n"

    def _descriptions(self) -> list[etree._Element]:
        return self._graph.findall(_RDF + "Description")

    def _elements(self, item: _Property) -> list[etree._Element]:
        return [element for description in self._descriptions() for element in description.findall(item.tag)]

    def _entries(self, item: _Property) -> list[str]:
        """Some programs write a single keyword as an attribute or as plain text, in place of a list."""
        texts = [description.get(item.tag) for description in self._descriptions()]
        for element in self._elements(item):
            texts += [element.text, *(entry.text for entry in element.iter(_RDF + "li"))]
        return [text.strip() for text in texts if text and text.strip()]

    def _add(self, item: _Property, entries: Iterable[str]) -> list[str]:
        """Append the entries that a property lacks, and return them."""
        present = self._entries(item)
        if missing := [entry for entry in dict.fromkeys(entries) if entry not in present]:
            container = self._container(item)
            for entry in missing:
                _append(container, _RDF + "li").text = entry
        return missing

    def _remove(self, item: _Property, entries: Collection[str]) -> None:
        """A property goes with its last entry, since ExifTool reads an empty list as one blank keyword."""
        for element in self._elements(item):
            for entry in element.findall(f"*/{_RDF}li"):
                if (entry.text or "").strip() in entries:
                    _detach(entry if len(element.findall(f"*/{_RDF}li")) > 1 else element)

    def _container(self, item: _Property) -> etree._Element:
        """Return a property's list, creating it if need be. A single keyword becomes its first entry."""
        element, singles = next(iter(self._elements(item)), None), self._entries(item)
        if element is None:
            if not self._descriptions():
                _append(self._graph, _RDF + "Description").set(_RDF + "about", "")
            for description in self._descriptions():
                description.attrib.pop(item.tag, "")
            element = _append(self._descriptions()[0], item.tag, {item.prefix: item.namespace})
        for container in element.iter(*(_RDF + kind for kind in ("Bag", "Seq", "Alt"))):
            return container
        container = _append(element, _RDF + item.container)
        for single in singles:
            _append(container, _RDF + "li").text = single
        return container


def embedded(path: str) -> list[KeywordPath]:
    """Return the keywords in a picture's own XMP and IPTC data. A video's are not read."""
    found, packet, iptc = list[KeywordPath](), None, None
    with suppress(UnreadableFileError), pictures.reading(path) as file, pictures.opened(file) as image:
        packet = image.info.get("xmp")
        iptc = (IptcImagePlugin.getiptcinfo(cast(ImageFile, image)) or {}).get(_IPTC_KEYWORDS)
    if isinstance(packet, bytes):
        with suppress(UnreadableFileError):
            found = Document(packet.rstrip(b"\0"), path).keywords()
    known = {part for keyword in found for part in keyword}
    flat = map(_decode_iptc, [iptc] if isinstance(iptc, bytes) else iptc or [])
    return found + [(keyword,) for keyword in flat if keyword and keyword not in known]


def _decode_iptc(keyword: bytes) -> str:
    try:
        text = keyword.decode()
    except UnicodeDecodeError:
        text = keyword.decode("cp1252", "replace")
    return _NOT_XML.sub("", text).strip()


def _append(parent: etree._Element, tag: str, namespaces: dict[str, str] | None = None) -> etree._Element:
    """Add a child on a line of its own, indented by its depth."""
    indent = "\n" + " " * len([*parent.iterancestors()])
    if len(parent):
        parent[-1].tail = indent + " "
    else:
        parent.text = indent + " "
    child = etree.SubElement(parent, tag, nsmap=namespaces)
    child.tail = indent
    return child


def _detach(element: etree._Element) -> None:
    next(element.iterancestors()).remove(element)
