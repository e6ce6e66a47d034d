"""Opens the zipped XML of a Word or PowerPoint file.

Elements and attributes lose their namespaces as they are parsed. The Strict and Transitional forms
of the format differ in their namespaces, so the readers need not tell the two apart.
"""

import io
import posixpath
import zipfile
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote
from xml.etree.ElementTree import Element, ParseError, fromstring
from xml.parsers.expat import errors

from stepwell.memory.documents.sections import Unreadable

MAX_UNPACKED_BYTES = 200_000_000
MAX_XML_BYTES = 40_000_000  # The XML is parsed all at once.
MAX_TAGS = 2_000_000  # Each takes over 100 bytes once it is parsed, however short it is.

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"  # The signature of the old formats, and of an encrypted file.
_NEVER_PARSED = ("/media/", "/embeddings/", "/fonts/")


def main_part(data: bytes, *, suffix: str, root: str) -> "Part":
    """Open a file, and return the part that holds its document, whose element must be `root`."""
    if data.startswith(_COMPOUND_FILE):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise Unreadable("encrypted", "is protected by a password. Save a copy without one.")
        raise Unreadable("unsupported", f"is in an old Office format. Save it as {suffix}.")
    part = Part(_Package(data), "").related("officeDocument")
    if part is None or part.root.tag != root:
        raise Unreadable("corrupt", f"is not a {suffix} file. Give it its own extension.")
    return part


class _Package:
    def __init__(self, data: bytes) -> None:
        self.archive = zipfile.ZipFile(io.BytesIO(data))
        members = self.archive.infolist()
        # The names of parts are not case-sensitive.
        self.members = {unquote(it.filename).replace("\\", "/").lower(): it for it in members}
        self.parts: dict[str, Part] = {}
        parsed = [it for it in members if not any(name in it.filename for name in _NEVER_PARSED)]
        if (  # zipfile never unpacks past a stated size.
            sum(member.file_size for member in members) > MAX_UNPACKED_BYTES
            or sum(member.file_size for member in parsed) > MAX_XML_BYTES
            or sum(self.archive.read(member).count(b"<") for member in parsed) > MAX_TAGS
        ):
            raise Unreadable("unsupported", "is too large once it is unpacked. Split it.")


@dataclass
class Part:
    """One file in the archive."""

    package: _Package
    name: str

    @property
    def data(self) -> bytes:
        if self.name not in self.package.members:
            raise Unreadable("corrupt", f"is damaged, and can't be read: it lacks {self.name}.")
        return self.package.archive.read(self.package.members[self.name])

    @cached_property
    def root(self) -> Element:
        return _parse(self.data)

    def linked(self, element: Element, attribute: str = "r:id") -> "Part | None":
        """Return the part that an element of this part refers to."""
        link = self._links.get(element.get(attribute, ""))
        return link[1] if link else None

    def related(self, kind: str) -> "Part | None":
        """Return this part's one part of a kind, such as its `styles`."""
        return next((part for found, part in self._links.values() if found == kind), None)

    def related_root(self, kind: str) -> Element:
        """Return the XML of a related part, or an empty element if there is no such part."""
        part = self.related(kind)
        return part.root if part and part.name in self.package.members else Element(kind)

    @cached_property
    def _links(self) -> dict[str, tuple[str, "Part"]]:
        folder, file = posixpath.split(self.name)
        listing = Part(self.package, posixpath.join(folder, "_rels", f"{file}.rels"))
        links = {}
        for link in listing.root if listing.name in self.package.members else ():
            if link.get("TargetMode") != "External":
                path = posixpath.join("/", folder, unquote(link.get("Target", "")))
                name = posixpath.normpath(path).lstrip("/").lower()
                part = self.package.parts.setdefault(name, Part(self.package, name))
                links[link.get("Id", "")] = link.get("Type", "").rpartition("/")[2], part
        return links


def value(element: Element | None, path: str, default: str = "") -> str:
    """Return the `val` attribute of the element at this path."""
    found = None if element is None else element.find(path)
    return default if found is None else found.get("val", default)


def is_on(element: Element | None, path: str) -> bool:
    """Return whether a switch is set. A switch with no value is on."""
    found = None if element is None else element.find(path)
    return found is not None and found.get("val") not in ("0", "false", "off")


def is_true(element: Element | None, attribute: str) -> bool:
    return element is not None and element.get(attribute) in ("1", "true", "on")


def _parse(data: bytes) -> Element:
    try:
        root = fromstring(data)
    except ParseError as error:  # Expat reports a lack of memory as a fault in the XML.
        if error.code == errors.codes[errors.XML_ERROR_NO_MEMORY]:
            raise MemoryError from None
        raise
    names = _LocalNames()
    for element in root.iter():
        element.tag = names[element.tag]
        if element.keys():
            element.attrib = {names[key]: text for key, text in element.items()}
    for alternatives in list(root.iter("AlternateContent")):
        _choose(alternatives)
    return root


class _LocalNames(dict[str, str]):
    """Drops namespaces. An attribute that refers to another part keeps the prefix `r:`."""

    def __missing__(self, name: str) -> str:
        namespace, _, local = name.rpartition("}")
        is_link = namespace.endswith("/relationships") and "/package/" not in namespace
        self[name] = f"r:{local}" if is_link else local
        return self[name]


def _choose(alternatives: Element) -> None:
    """Keep one of the copies that Office saves for programs of different ages."""
    readable = [
        branch
        for branch in alternatives
        if branch.find(".//t") is not None or branch.find(".//chart") is not None
    ]
    alternatives[:] = (readable or list(alternatives))[:1]
