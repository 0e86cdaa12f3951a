"""Markup in a line of no known format. What could as well be text is taken for text."""

import html
import re
from collections.abc import Iterator

import regex

from nc.documents.elements import BLOCKS, NAMES, is_untranslated, parted, role_of
from nc.text.lines import visible
from nc.text.segment import Item, Piece, Role, Segment, Tag, Verbatim

_REACH = 2000  # characters within which a pair's closing is looked for
_DEEPEST = 5
_VALUE = r"""(?:"[^"<]{0,5000}"|'[^'<]{0,5000}'|[^\s"'<>]++)"""
_ATTRIBUTE = regex.compile(rf"([\w:.@-]++)(?: ?= ?({_VALUE}))?")
_MARKUP = regex.compile(
    r"(?P<line_break>\r?\n)"
    rf"|(?P<tag><(?P<slash>/?)(?P<name>[A-Za-z][\w:.-]*+|\d++(?=/?>))(?:={_VALUE})?"
    rf"(?P<attributes>(?:\s++{_ATTRIBUTE.pattern})*+)\s*+/?>)"
    r"|(?P<lone><!--.{0,5000}?-->|<[!?][A-Za-z][^<>]{0,500}>)"
    r"|(?P<spelled_tag>(?:&lt;|\[)(?P<slash>/?)(?P<name>[a-z]\w{0,15}+)"
    r"(?:[= ][^<>\[\]]{0,500}?)?/?(?:&gt;|\](?!\()))"
    r"|(?P<entity>&(?:#\d{1,8}|#x[\da-fA-F]{1,8}|\w{2,32});)"
    # Templates' control structures, a table's bars, and escapes that are no part of a path.
    r"|(?P<block>\{\{[#/^>!][^{}]{0,100}\}\}|\{\{else\}\}|\{%.{0,200}?%\}|(?<!\S)\|(?!\S)"
    r"|(?<!(?:[A-Z]:|[%\\])(?:\\\S{0,200})?)\\(?:[nrt](?!\p{Ll})|(?<=[\w.,:!?]\\)n(?=\p{Ll}++(?![\\{]|\.\w))))"
    r"|(?P<code>`[^`]{1,200}`)"
    r"|(?P<link>!?\[(?=[^\[\]]{0,500}(?&destination)))"
    r"|(?P<destination>\]\((?:[^()\s]|\([^()\s]*\)){0,2000}+(?: \"[^\"]{0,200}\")?\))"
    # As in CommonMark, a run opens before text and closes after it.
    r"|(?<![\w*~])(?P<emphasis>\*{1,3}+|_{1,2}+|~~)(?=[^\s_])|(?<=[^\s*_~])(?P<emphasis>\*{1,3}+|_{1,2}+|~~)(?![\w*~])"
    # ICU's messages: where one opens, where a branch follows another, and the number in a branch.
    r"|(?P<message>\{\s*\w++\s*,\s*(?P<kind>plural|select|selectordinal)\s*,\s*(?:offset:\d+\s*)?(?P<case>[=\w]++)\s*\{)"
    r"|(?P<branch>\}\s*+(?:(?P<case>[=\w]++)\s*\{|\}))|(?P<argument>\{\{[^{}]{0,100}\}\}|\{[^{}]{0,100}\})|(?P<number>#)"
)
# XLIFF keeps another format's tags in these.
_NATIVE: dict[str, Role] = {"ph": "alone", "it": "alone", "bpt": "opening", "ept": "closing"}
_COUNTS = {"one": 1, "=1": 1, "two": 2, "=2": 2, "few": 3}
_PYTHON_NAMES = {*dir(type), *dir(dict), "__main__", "__file__", "__all__", "__future__"}
_IS_SUSPECT = re.compile(r"[\n<&\[{|\\`*_~]").search


def plain(line: str) -> Segment:
    """A line without markup. A line break in it stays."""
    pieces = re.split(r"(\r?\n)", _trimmed(line))
    return Segment([Tag(one, "break") if i % 2 else one for i, one in enumerate(pieces)])


def guessed(line: str) -> Segment:
    return marked_up(_trimmed(line))


LINE_READERS = {"lines": guessed, "plain": plain}


def marked_up(text: str) -> Segment:
    """A line or a program's message, with the markup that it seems to have."""
    if not _IS_SUSPECT(text):
        return Segment([text])
    pieces = _Guesser(text).pieces()
    # Beside tags, a sign that the model adds has to be escaped.
    has_tags = any(isinstance(one, Item) and one.code[:1] == "<" for one in pieces)
    is_strict = has_tags and not any(isinstance(p, str) and set(p) & set("<>&") for p in pieces)
    return Segment(parted(pieces), _escaped if is_strict else str)


def with_templates(text: str) -> list[Piece]:
    """A page's text, with the control structures of templates and ICU's messages as items."""
    return _Guesser(text, only_templates=True).pieces() if "{" in text else [text]


def _trimmed(line: str) -> str:
    return line.rstrip(" ") if "\n" in line or visible(line).strip() else ""


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)


class _Guesser:
    def __init__(self, text: str, only_templates: bool = False) -> None:
        self._text, self._only_templates = text, only_templates
        self._opened: list[str] = []  # links and emphasis
        self._counts: list[int | None] = []  # for each open message: what its # may be

    def pieces(self) -> list[Piece]:
        pieces: list[Piece] = []
        position = 0
        for start, end, piece in self._found():
            pieces += [self._text[position:start], piece]
            position = end
        return [*pieces, self._text[position:]]

    def _found(self) -> Iterator[tuple[int, int, Piece]]:
        position = 0
        while match := _MARKUP.search(self._text, position):
            piece = (
                None if self._only_templates and match[0][0] not in "{}#" else self._piece(match)
            )
            is_whole = isinstance(piece, Item)
            position = match.start() + len(str(piece)) if is_whole else match.end()
            if piece is not None:
                yield match.start(), position, piece
            elif not match["argument"]:
                position = match.start() + (len(match[0]) if match["emphasis"] else 1)

    def _piece(self, match: regex.Match) -> Piece | None:
        code = match[0]
        if match["line_break"] or match["block"]:
            return Tag(code, "break")
        if match["tag"]:
            return self._tag(match)
        if match["spelled_tag"]:
            return self._spelled_tag(match)
        if match["entity"]:
            return self._entity(match)
        if match["emphasis"] or match["link"] or match["destination"]:
            return self._markdown(match)
        if match["lone"] or match["code"]:
            return Tag(code) if match["lone"] else Verbatim(code)
        return self._in_message(match)

    def _tag(self, match: regex.Match) -> Item | None:
        code, name = match[0], match["name"].lower()
        found = _ATTRIBUTE.findall(match["attributes"])
        attributes = {key.lower(): value.strip("\"'") for key, value in found}
        is_open = not (match["slash"] or code.endswith("/>"))
        # A script may be long. Other closings are near, which keeps the time linear.
        reach = match.end() + (100 * _REACH if name in ("script", "style") else _REACH)
        closing = self._closing(match["name"], match.end(), reach) if is_open else -1
        if is_open and closing < 0 and attributes and "=" not in code:
            return None  # as in "<Bitte Namen eintragen>"
        if is_open and closing < 0 and not attributes and name.isalpha() and name not in NAMES:
            return Verbatim(code)  # as in "<Dateiname>"
        is_protected = name == "xliff:g" or attributes.get("mtype") == "protected"
        if closing >= 0 and (name in _NATIVE or is_protected or is_untranslated(name, attributes)):
            whole = self._text[match.start() : closing + len(name) + 3]
            if name in _NATIVE or name in BLOCKS:
                return Tag(whole, _NATIVE.get(name, "break"), "native")
            return Verbatim(whole)
        return Tag(code, role_of(name, bool(match["slash"]), code.endswith("/>")), name)

    def _closing(self, name: str, start: int, end: int) -> int:
        """Where an element ends, past any of its own kind inside it, or else -1."""
        closing = self._text.find(f"</{name}>", start, end)
        for _ in range(_DEEPEST):
            inner = (self._text.count(f"<{name}{after}", start, closing) for after in " >")
            if closing < 0 or sum(inner) <= self._text.count(f"</{name}>", start, closing):
                break
            closing = self._text.find(f"</{name}>", closing + 1, end)
        return closing

    def _spelled_tag(self, match: regex.Match) -> Tag | None:
        """An escaped tag of HTML, or one of BBCode, which has to have its partner."""
        code, name = match[0], match["name"]
        near = self._text[max(0, match.start() - _REACH) : match.end() + _REACH]
        has_partner = f"[/{name}]" in near and f"[{name}" in near
        if not (has_partner if code[0] == "[" else name in BLOCKS or f"&lt;/{name}&gt;" in near):
            return None
        return Tag(code, role_of(name, bool(match["slash"]), False), code[0] + name)

    def _entity(self, match: regex.Match) -> Piece:
        """A letter, a quote or a space inside a sentence is text. Any other stays as it is."""
        character, around = html.unescape(match[0]), self._text[match.start() - 1 : match.end() + 1]
        is_space = (
            character.isspace()
            and around == around.strip() != match[0]
            and around[0] + around[-1] != ";&"
        )
        if around == " &amp; ":
            return Verbatim(match[0], "&")
        return (
            character
            if character.isalpha() or is_space or character in "\"'’„“”«»"
            else Tag(match[0])
        )

    def _markdown(self, match: regex.Match) -> Tag | None:
        code, (start, end) = match[0], match.span()
        name = code if match["emphasis"] else "link"
        closes = match["destination"] or (
            match["emphasis"] and self._text[start - 1 : start].strip()
        )
        if (
            closes
            and name in self._opened[-3:]
            and not (match["emphasis"] and self._text[end : end + 1].isalnum())
        ):
            del self._opened[len(self._opened) - 1 - self._opened[::-1].index(name)]
            return Tag(code, "closing", name)
        closing, text = self._text.find(code, end + 1, end + _REACH), self._text
        last = closing + len(code)
        has_partner = closing > 0 and text[end].strip() and text[closing - 1].strip()
        is_inside_word = (text[start - 1 : start] + " ")[0].isalnum() or text[
            last : last + 1
        ].isalnum()
        is_name = code == "__" and (text[start:last] in _PYTHON_NAMES or text[start:last].isupper())
        if match["link"] or (match["emphasis"] and has_partner and not (is_inside_word or is_name)):
            self._opened.append(name)
            return Tag(code, "opening", name)
        return None

    def _in_message(self, match: regex.Match) -> Item | None:
        """In ICU's plural and select messages, each branch is a text of its own."""
        if match["argument"] or not (match["message"] or self._counts):
            return None
        outer = self._counts[-1] if self._counts else None
        if match["number"]:
            return Verbatim("#", str(outer)) if outer else None
        is_plural = match["kind"] != "select" if match["message"] else bool(self._counts.pop())
        if match["case"]:
            self._counts.append(_COUNTS.get(match["case"], 10) if is_plural else outer)
        return Tag(match[0], "break")
