"""XML as a tree whose elements know their places in the text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.parsers import expat

from nc import limits
from nc.errors import Error

_TAG = re.compile(r"""<(?:[^>"']++|"[^"]*+"|'[^']*+')*+>""")


@dataclass(eq=False, slots=True)
class Element:
    prefix: str  # with its colon
    name: str
    attributes: dict[str, str]
    start: int
    opening: str  # its start tag
    content_end: int = 0
    end: int = 0
    content: list["Element | str"] = field(default_factory=list)

    @property
    def content_start(self) -> int:
        return self.start + len(self.opening)

    def children(self, *names: str) -> list["Element"]:
        elements = (one for one in self.content if isinstance(one, Element))
        return [one for one in elements if not names or one.name in names]

    def child(self, name: str) -> "Element | None":
        return next(iter(self.children(name)), None)

    def descendants(self, *names: str) -> Iterator["Element"]:
        """The outermost ones that have one of these names."""
        for child in self.children():
            yield from [child] if child.name in names else child.descendants(*names)

    def text(self) -> str:
        return "".join(one if isinstance(one, str) else one.text() for one in self.content)


def parse_xml(source: str) -> Element:
    """Its root. Nothing is fetched, and entities of its own are refused."""
    encoded, parser = source.encode(), expat.ParserCreate("utf-8")
    opened = [Element("", "", {}, 0, "")]
    byte = character = 0

    def place() -> int:
        nonlocal byte, character
        character += len(encoded[byte : parser.CurrentByteIndex].decode())
        byte = parser.CurrentByteIndex
        return character

    def tag_at(start: int) -> str:
        return tag[0] if (tag := _TAG.match(source, start)) else ""

    def on_start(name: str, attributes: dict[str, str]) -> None:
        if len(opened) > limits.XML_DEPTH:
            raise Error(f"it nests its elements over {limits.XML_DEPTH} deep")
        prefix, colon, local = name.rpartition(":")
        element = Element(prefix + colon, local, attributes, start := place(), tag_at(start))
        opened[-1].content.append(element)
        opened.append(element)

    def on_end(name: str) -> None:
        element = opened.pop()
        is_empty = element.opening.endswith("/>")
        element.content_end = element.content_start if is_empty else place()
        element.end = element.content_end + (0 if is_empty else len(tag_at(element.content_end)))

    def on_entity(*_: object) -> None:
        raise Error("it has XML entities of its own, which are a way to attack a reader")

    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = on_start, on_end
    parser.CharacterDataHandler = lambda text: opened[-1].content.append(text)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = on_entity
    try:
        parser.Parse(encoded, True)
    except expat.ExpatError as error:
        raise Error(f"it is not well-formed XML: {error}") from None
    return opened[0].children()[0]
