"""Text in XML and SGML: translation memories (TMX), XLIFF, and WMT's test sets."""

import codecs
import html
import re
from collections.abc import Iterable, Iterator
from typing import IO
from xml.etree.ElementTree import Element, ParseError, XMLPullParser
from xml.parsers import expat

from nc import limits
from nc.errors import Error

Record = dict[str, str]  # a segment's texts, by language or by role

_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_ROOTS, _UNITS = ("tmx", "dataset", "xliff"), ("tu", "doc", "trans-unit", "unit")
_NATIVE_CODE = ("bpt", "ept", "ph", "it", "ut", "x", "bx", "ex", "sc", "ec")  # another format's
_OPENING, _CLOSING = ("bpt", "bx", "sc"), ("ept", "ex", "ec")
_LINE_BREAK = re.compile(r"(?i)\s*(?:<(?:\w+:)?br\b[^<>]*>|\\n|\\line|\\par|\n)\s*")
_ONE_CODE = re.compile(r"<[^<>]+>|[%{$]\S+")
_UNFINISHED = re.compile(r"new|initial|needs-.*|mt-suggestion|mt:.*|rejected-.*")
_SEGMENT = re.compile(r"(?is)<seg\b[^<>]*>(.*?)</seg\s*>")
_SYSTEM = re.compile(r"""(?i)<doc\b[^<>]*\bsysid=["']?([^"'\s>]+)""")
_CHUNK = 1 << 16


def xml_records(file: IO[bytes], name: str, keeps_codes: bool = False) -> Iterator[Record]:
    """`keeps_codes` gives inline codes as tags, where a corpus has no use for them."""
    test_set: list[Record] = []
    for unit, ancestors in _units(file, name):
        if (kind := _tag(unit)) == "tu":
            yield {
                language: _text(seg, keeps_codes)
                for variant in unit
                if (language := variant.get(_LANG) or variant.get("lang"))
                for seg in variant
                if _tag(seg) == "seg"
            }
        elif kind != "doc":
            yield from _xliff_records(unit, ancestors, keeps_codes)
        elif "testsuite" not in unit.attrib:
            test_set += _wmt_records(unit)
    # As sacrebleu has it, a segment that nobody translated is no part of the test.
    yield from [one for one in test_set if one.get("target")] or test_set


def sgml_segments(lines: Iterable[str | None], name: str) -> Iterator[str]:
    """These files are no XML: they leave `&` and `<` as they are."""
    systems, pending, count = set[str](), "", 0
    for line in lines:
        systems.update(_SYSTEM.findall(line or ""))
        if len(systems) > 1:
            raise Error(f"{name} holds the texts of {' and '.join(sorted(systems))}: give one")
        pending, end = f"{pending}{line or ''}\n", 0
        for segment in _SEGMENT.finditer(pending):
            yield html.unescape(segment[1]).strip()
            count, end = count + 1, segment.end()
        pending = pending[end:] if "<seg" in pending[end:].lower() else ""
        if len(pending) > limits.LINE_CHARACTERS:
            break
    if not count or pending:
        raise Error(f"{name} is cut off, or has no <seg> elements")


def _wmt_records(document: Element) -> Iterable[Record]:
    segments: dict[str | None, Record] = {}
    for version in [*document.iterfind("{*}src"), *document.iterfind("{*}ref")]:
        role = "source" if _tag(version) == "src" else "target"
        for seg in version.iterfind(".//{*}seg"):
            for key in (version.get("lang", role), role):  # the first reference counts
                segments.setdefault(seg.get("id"), {}).setdefault(key, _text(seg, False))
    return segments.values()


def _xliff_records(unit: Element, ancestors: list[Element], keeps_codes: bool) -> Iterator[Record]:
    """Those that a person has finished. A machine's draft is no translation to learn from."""
    marks = {key: value for one in ancestors for key, value in one.attrib.items()}
    sources = marks.get("source-language") or marks.get("srcLang") or "source"
    targets = marks.get("target-language") or marks.get("trgLang") or "target"
    for segment in unit.findall("{*}segment") or [unit]:
        source, target = segment.find("{*}source"), segment.find("{*}target")
        if source is None or target is None:
            continue
        own = segment.attrib | target.attrib
        state = own.get("state", "")
        is_draft = _UNFINISHED.fullmatch(state) or (
            state in ("", "translated") and _UNFINISHED.fullmatch(own.get("subState", ""))
        )
        if own.get("approved") == "yes" or not is_draft:
            yield {sources: _text(source, keeps_codes), targets: _text(target, keeps_codes)}


def _units(file: IO[bytes], name: str) -> Iterator[tuple[Element, list[Element]]]:
    """Each unit or WMT document, with the elements around it. Those that are done are let go."""
    parser: XMLPullParser = XMLPullParser(("start", "end"))
    prolog, since_unit = expat.ParserCreate(), 0
    ancestors: list[Element] = []

    def refuse_entity(*_: object) -> None:
        raise Error(f"{name} is refused: it declares XML entities, which no corpus needs")

    prolog.EntityDeclHandler = refuse_entity
    try:
        for chunk in _chunks(file):
            if not ancestors:
                prolog.Parse(chunk)
            if (since_unit := since_unit + len(chunk)) > limits.XML_UNIT_BYTES:
                raise Error(f"{name} has an element of over {limits.XML_UNIT_BYTES >> 20} MB")
            parser.feed(chunk) if chunk else parser.close()
            for event, element in parser.read_events():  # type: ignore[misc]
                assert isinstance(element, Element)
                if event == "start":
                    if not ancestors and _tag(element) not in _ROOTS:
                        raise Error(
                            f"{name} is neither TMX, XLIFF nor WMT's XML: "
                            f"it starts with <{_tag(element)}>"
                        )
                    if len(ancestors) > limits.XML_DEPTH:
                        raise Error(f"{name} nests its elements over {limits.XML_DEPTH} deep")
                    ancestors.append(element)
                elif _tag(ancestors.pop()) in _UNITS:
                    yield element, ancestors
                    ancestors[-1].remove(element)
                    since_unit = 0
    except (ParseError, expat.ExpatError, LookupError, ValueError) as error:
        raise Error(f"{name} is not well-formed XML: {error}") from None


def _chunks(file: IO[bytes]) -> Iterator[bytes | str]:
    """Decoded if the file names its encoding, since the parser knows few. The last is empty."""
    from w3lib.encoding import html_body_declared_encoding, read_bom

    chunk = file.read(_CHUNK)
    named = None if read_bom(chunk)[0] else html_body_declared_encoding(chunk)
    # If its declaration could be read as ASCII, it is not in UTF-16, whatever that says.
    decoder = named and codecs.getincrementaldecoder("utf-8" if "utf" in named else named)()
    while chunk:
        yield from filter(None, [decoder.decode(chunk) if decoder else chunk])
        chunk = file.read(_CHUNK)
    yield b""


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _text(element: Element, keeps_codes: bool) -> str:
    if not len(element):
        return element.text or ""
    return (element.text or "") + "".join(_inline(e, keeps_codes) + (e.tail or "") for e in element)


def _inline(element: Element, keeps_codes: bool) -> str:
    kind, own = _tag(element), element.attrib
    name = re.sub(r"\W", "", own.get("i") or own.get("x") or own.get("id") or "")
    if kind not in _NATIVE_CODE:
        text = _text(element, keeps_codes)
        return f'<g id="{name}">{text}</g>' if keeps_codes and kind in ("g", "pc") else text
    code = element.text or ""
    if keeps_codes and _ONE_CODE.fullmatch(code):
        return code
    is_break = _LINE_BREAK.fullmatch(code) or {"lb", "xlf:lb"} & set(own.values())
    if not keeps_codes:
        return " " * bool(is_break)
    if is_break or kind in _CLOSING:
        return "<br/>" if is_break else "</g>"
    return f'<g id="{name}">' if kind in _OPENING else f'<x id="{name}"/>'
