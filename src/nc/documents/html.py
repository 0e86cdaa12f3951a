"""HTML: the text between block elements, and the attributes that people read."""

import html
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from html.parser import HTMLParser
from typing import NamedTuple

from nc.documents.attributes import attributes_in
from nc.documents.document import Document, Edit, Mark, Passage
from nc.documents.elements import BLOCKS, VOID, is_picture, is_untranslated, parted, role_of
from nc.documents.guessing import with_templates
from nc.documents.wrapping import Wrap, with_wraps
from nc.errors import Error
from nc.text.languages import Language
from nc.text.segment import Item, Piece, Tag, Verbatim

_READ = {"alt", "title", "placeholder", "aria-label", "aria-description", "label", "summary"}
_READ_META = re.compile(r"(?i)(?:og:|twitter:)?(?:description|keywords|title|image:alt)")
# The open elements that each of these ends, unless a list or a table has begun inside them.
_ENDS = {"li": ["li"], "dt": ["dt", "dd"], "dd": ["dt", "dd"], "option": ["option"]}
_ENDS |= {"td": ["td", "th"], "th": ["td", "th"], "tr": ["td", "th", "tr"]}
_SCOPES = ("ul", "ol", "dl", "table")
# The parser would end a template's code at its first ">".
_CODE = re.compile(r"<\?(?:php|=)[^?]*+(?:\?(?!>)[^?]*+){0,50}+\?>|<%[^%]{0,5000}+%>|<!---?>")
_LINE_BREAK = re.compile(r"((?<![ \t])[ \t]*+\r?\n[ \t\r\n]*+)")
_SPACE = " \t\r\n"


class Token(NamedTuple):
    start: int
    kind: str  # start, end, text or other
    code: str = ""
    name: str = ""
    attributes: dict[str, str | None] = {}  # noqa: RUF012


class _Tokeniser(HTMLParser):
    def __init__(self, source: str) -> None:
        super().__init__()
        self._lines = [0, *(one.end() for one in re.finditer("\n", source))]
        self.found: list[Token] = []

    def _add(self, kind: str, name: str = "", attributes: list | None = None) -> None:
        line, column = self.getpos()
        start = self._lines[line - 1] + column
        self.found.append(Token(start, kind, "", name, dict(reversed(attributes or []))))

    def handle_starttag(self, tag: str, attrs: list) -> None:
        self._add("start", tag, attrs)

    def handle_endtag(self, tag: str) -> None:
        self._add("end", tag)

    def handle_data(self, data: str) -> None:
        self._add("text")

    def handle_comment(self, data: str) -> None:
        self._add("other")

    handle_startendtag = handle_starttag
    handle_decl = handle_pi = unknown_decl = handle_comment  # type: ignore[assignment]


def tokens_of(source: str) -> list[Token]:
    tokeniser = _Tokeniser(source)
    try:
        tokeniser.feed(_CODE.sub(lambda code: f"<?{re.sub('.', '?', code[0][2:-1])}>", source))
    except AssertionError as error:  # which is how the library refuses a declaration
        raise Error(f"line {tokeniser.getpos()[0]}: {error}") from None
    if tokeniser.rawdata.startswith("<") and tokeniser.rawdata[1:].strip():
        raise Error(f"line {tokeniser.getpos()[0]}: a tag or a comment is never closed")
    tokeniser.handle_data("")  # what the library still holds back
    found = tokeniser.found
    ends = [*(one.start for one in found[1:]), len(source)]
    tokens = (
        one._replace(code=source[one.start : end]) for one, end in zip(found, ends, strict=True)
    )
    return [token for token in tokens if token.code]


def read_html(source: str, document: Document, reader: "HtmlReader | None" = None) -> list[Edit]:
    """A `reader` that is given knows which elements are open from earlier text."""
    reader, edits = reader or HtmlReader(source, document), list[Edit]()
    found = reader.pieces(tokens_of(source))
    for is_block, run in itertools.groupby(found, lambda one: _is_block(one[1])):
        own = list(run)
        texts = [i for i, (_, piece) in enumerate(own) if not is_block and _has_text(piece)]
        if not texts:
            edits += [
                Edit(token.start + start, token.start + end, text)
                for token, piece in own
                if isinstance(piece, Item)
                for start, end, text in reader.inner.get(piece, ())
            ]
            continue
        # Space at its edges stays where it is.
        inline, raw = [piece for _, piece in own], "".join(token.code for token, _ in own)
        start, last = own[0][0].start, inline[-1]
        if isinstance(last, str):
            inline[-1], raw = last.rstrip(_SPACE), raw.removesuffix(last) + last.rstrip(_SPACE)
        if isinstance(first := inline[0], str):
            space = len(first) - len(first.lstrip(_SPACE))
            start, inline[0], raw = start + space, first[space:], raw[space:]
        pieces = [one for piece in inline for one in _wrapped(piece)]
        pieces = with_wraps(parted(pieces), lambda tag: tag.name == "br")
        edits.append(document.edit(start, Passage(pieces, reader.escape, raw, reader.inner)))
    return edits


class HtmlReader:
    """Makes pieces of tokens. `inner` has the edits of each tag's attributes."""

    def __init__(self, source: str, document: Document) -> None:
        self._document = document
        self.inner: dict[Item, list[Edit]] = {}
        self.escape = _escaper(source)
        self._opened: list[tuple[str, bool]] = [("", True)]  # and whether each is translated
        self._counts: Counter[str] = Counter()

    def pieces(self, tokens: list[Token]) -> Iterator[tuple[Token, Piece]]:
        """An element that is not translated is one token, and one item. Text is still escaped."""
        for is_translated, run in itertools.groupby(tokens, self._is_translated):
            if is_translated:
                yield from ((token, self._piece(token)) for token in run)
                continue
            own = list(run)
            whole = own[0]._replace(code="".join(token.code for token in own))
            is_block = any(token.name in BLOCKS for token in own)
            item = Tag(whole.code, "break", "block") if is_block else Verbatim(whole.code)
            item = Tag(whole.code) if is_picture(*own[0][3:]) and not is_block else item
            if (
                own[0].name in ("code", "pre", "kbd")
                and item not in self.inner
                and "translate" not in own[0].attributes
            ):
                self.inner[item] = list(self._attributes(own[0]))
            yield whole, item

    @property
    def is_in_text(self) -> bool:
        return self._opened[-1][1]

    def _is_translated(self, token: Token) -> bool:
        name, opened = token.name, self._opened
        if token.kind == "end" and self._counts[name]:
            return self._close(name)
        if token.kind != "start":
            return opened[-1][1]
        if opened[-1][0] == "p" and name in BLOCKS - {"br"}:
            self._close("p")
        inside = (own for own, _ in reversed(opened[-20:] if name in _ENDS else ()))
        for own in list(itertools.takewhile(lambda own: own not in _SCOPES, inside)):
            if own in _ENDS[name]:
                self._close(own)
        attributes, is_page = token.attributes, name in ("html", "body")
        language = attributes.get("lang") or attributes.get("xml:lang") or ""
        if is_page and language:
            self._document.marks.append(Mark("source", language, "lang"))
        is_known = Language.named(language).is_known and self._document.source_language.is_known
        # A link to a translation names its language in that language.
        is_foreign = is_known and (
            "hreflang" in attributes or not self._document.is_source(language)
        )
        is_kept = is_untranslated(name, attributes) or (is_foreign and not is_page)
        is_translated = (opened[-1][1] or attributes.get("translate") == "yes") and not is_kept
        if name not in VOID and not token.code.endswith("/>"):
            opened.append((name, is_translated))
            self._counts[name] += 1
        return is_translated or (name == "textarea" and opened[-1 - (opened[-1][0] == name)][1])

    def _close(self, name: str) -> bool:
        while True:
            closed, is_translated = self._opened.pop()
            self._counts[closed] -= 1
            if closed == name:
                return is_translated

    def _piece(self, token: Token) -> Piece:
        if token.kind in ("text", "other"):
            is_output = token.code.startswith(("<?=", "<%=", "<?php echo"))
            return (
                token.code if token.kind == "text" else (Verbatim if is_output else Tag)(token.code)
            )
        role = role_of(token.name, token.kind == "end", token.code.endswith("/>"))
        tag = Tag(
            token.code, role, "block" if role == "break" and token.name != "br" else token.name
        )
        if token.attributes and tag not in self.inner and (edits := list(self._attributes(token))):
            self.inner[tag] = edits
        return tag

    def _attributes(self, token: Token) -> Iterator[Edit]:
        own = {name: (value or "").lower() for name, value in token.attributes.items()}
        read = set(_READ)
        if own.get("type") in ("submit", "button", "reset") and token.name == "input":
            read.add("value")
        if token.name == "meta" and _READ_META.fullmatch(
            own.get("name") or own.get("property", "")
        ):
            read.add("content")
        for name, found in attributes_in(token.code).items():
            name, start, raw = name.lower(), found.start("value"), found["value"]
            if name in ("lang", "xml:lang") or (
                name == "content" and own.get("http-equiv") == "content-language"
            ):
                yield from self._document.relabelled(start, raw)
            elif name in read and raw.strip():
                quote = "" if found["bare"] else token.code[start - 1]
                passage = self._document.add(Passage([html.unescape(raw)], self.escape, raw))
                yield Edit(start, found.end("value"), _quoted(passage, quote))


def _quoted(passage: Passage, quote: str) -> Callable[[], str]:
    def written() -> str:
        if passage.is_unchanged:
            return passage.written()
        text = passage.written().replace(quote or '"', "&#39;" if quote == "'" else "&quot;")
        return text if quote else f'"{text}"'

    return written


def _escaper(source: str) -> Callable[[str], str]:
    """A page that has only ASCII may not name an encoding, so it goes on having only that."""
    table = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\xa0": "&nbsp;"}
    entities = set(re.findall(r"&#?\w{2,10};", source))
    table |= {
        c: one for one in sorted(entities) if len(c := html.unescape(one)) == 1 and not c.isascii()
    }
    translation, is_ascii = (
        str.maketrans(table),
        source.isascii() and "utf-8" not in source[:2000].lower(),
    )

    def escape(text: str) -> str:
        text = text.translate(translation)
        return text.encode("ascii", "xmlcharrefreplace").decode() if is_ascii else text

    return escape


def _is_block(piece: Piece) -> bool:
    return isinstance(piece, Tag) and piece.name == "block"


def _has_text(piece: Piece) -> bool:
    return isinstance(piece, str) and any(map(str.isalnum, html.unescape(piece)))


def _wrapped(piece: Piece) -> Iterator[Piece]:
    if isinstance(piece, Item):
        yield piece
        return
    for one in with_templates(piece):
        if isinstance(one, Item):
            yield one
            continue
        for i, part in enumerate(_LINE_BREAK.split(one)):
            yield Wrap(part) if i % 2 else html.unescape(part).replace("\t", " ")
