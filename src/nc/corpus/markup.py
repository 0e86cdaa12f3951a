"""Text in XML and SGML: translation memories (TMX), and WMT's test sets."""

from collections.abc import Iterable, Iterator
from html.parser import HTMLParser
from typing import IO
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from nc import limits
from nc.errors import Error

_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_NATIVE_CODE = ("bpt", "ept", "ph", "it", "ut")  # another format's markup, inside a TMX segment


def xml_records(file: IO[bytes], name: str) -> Iterator[dict[str, str]]:
    """Each segment's texts, by language."""
    for unit in _units(file, name):
        if _tag(unit) == "tu":
            variants = ((one.get(_LANG) or one.get("lang"), one.find("{*}seg")) for one in unit)
            yield {
                language: _text(seg) for language, seg in variants if language and seg is not None
            }
            continue
        segments: dict[str | None, dict[str, str]] = {}
        for version in [*unit.iterfind("{*}src"), *unit.iterfind("{*}ref")]:
            role = "source" if _tag(version) == "src" else "target"
            for seg in version.iterfind(".//{*}seg"):
                for key in (version.get("lang", role), role):  # the first reference counts
                    segments.setdefault(seg.get("id"), {}).setdefault(key, _text(seg))
        yield from segments.values()


def sgml_segments(lines: Iterable[str | None], name: str) -> Iterator[str]:
    """These files are no XML: they leave `&` and `<` as they are."""
    parser = _Segments()
    for line in lines:
        parser.feed(f"{line or ''}\n")
        if len(parser.systems) > 1:
            raise Error(
                f"{name} holds the texts of {' and '.join(sorted(parser.systems))}: give one"
            )
        yield from parser.found
        parser.found.clear()
    if not parser.count or parser.open is not None:
        raise Error(f"{name} is cut off, or has no <seg> elements")


class _Segments(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[str] = []
        self.systems: set[str] = set()
        self.open: str | None = None
        self.count = 0

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "seg":
            self.open = ""
        elif self.open is not None:
            self.open += self.get_starttag_text() or ""
        elif tag == "doc" and (system := dict(attrs).get("sysid")):
            self.systems.add(system)

    def handle_endtag(self, tag: str) -> None:
        if tag != "seg":
            self.handle_data(f"</{tag}>")
        elif self.open is not None:
            self.found.append(self.open.strip())
            self.open, self.count = None, self.count + 1

    def handle_data(self, data: str) -> None:
        if self.open is not None:
            self.open += data


class _Metered:
    """Refuses a file that goes on and on without finishing a unit."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file, self._name, self.since_unit = file, name, 0

    def read(self, size: int) -> bytes:
        if self.since_unit > limits.XML_UNIT_BYTES:
            raise Error(f"{self._name} has an element of over {limits.XML_UNIT_BYTES >> 20} MB")
        self.since_unit += size
        return self._file.read(size)


def _units(file: IO[bytes], name: str) -> Iterator[Element]:
    """Each TMX unit or WMT document. Those that are done are let go."""
    metered = _Metered(file, name)
    ancestors: list[Element] = []
    try:
        for event, element in ElementTree.iterparse(metered, ("start", "end")):
            if event == "start":
                if not ancestors and _tag(element) not in ("tmx", "dataset"):
                    raise Error(
                        f"{name} is neither TMX nor WMT's XML: it starts with <{_tag(element)}>"
                    )
                if len(ancestors) > limits.XML_DEPTH:
                    raise Error(f"{name} nests its elements over {limits.XML_DEPTH} deep")
                ancestors.append(element)
            elif _tag(ancestors.pop()) in ("tu", "doc"):
                yield element
                ancestors[-1].remove(element)
                metered.since_unit = 0
    except DefusedXmlException:
        raise Error(f"{name} is refused: it declares XML entities, which no corpus needs") from None
    except (ParseError, LookupError, ValueError) as error:
        raise Error(f"{name} is not well-formed XML: {error}") from None


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _text(element: Element) -> str:
    inner = (
        ("" if _tag(one) in _NATIVE_CODE else _text(one)) + (one.tail or "") for one in element
    )
    return (element.text or "") + "".join(inner)
