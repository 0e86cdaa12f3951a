"""Markdown: CommonMark with GitHub's tables and footnotes, maths, and front matter."""

import bisect
import html
import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

import regex
from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.admon import admon_plugin
from mdit_py_plugins.deflist import deflist_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.front_matter import front_matter_plugin

from nc.documents.document import Document, Edit, Passage
from nc.documents.front_matter import read_front_matter, read_toml_front_matter
from nc.documents.guessing import marked_up
from nc.documents.html import HtmlReader, read_html, tokens_of
from nc.documents.wrapping import Wrap
from nc.errors import Error
from nc.text.segment import Item, Piece, Tag, Verbatim

_TITLE = re.compile(r"""\s(?:"((?:[^"\\]|\\.)+)"|'([^']+)')\s*\)?\s*\Z""")
# What the tools around Markdown give a meaning: alerts, anchors, templates and directives.
_EXTENSION = re.compile(
    r"(?m)^\[(?:![A-Z]+|TOC)\]|\{[#:.][^{}]*+\}|\{\{?[%<][^{}]*+\}\}?|^:::++ ?[\w-]*+\[?"
    r"|^\*\[[^][]*+\]:|^import \S.* from ['\"].*|^=== "
)
# Code that the parser doesn't know: Hugo's front matter, Liquid's and Hugo's blocks, and maths.
_BLOCK = regex.compile(
    r"(?s)\A\+\+\+\s.*?\n\+\+\+|(?<=^|\n)\$\$(?:(?!\n\s*\n)[^$]){1,5000}+\$\$(?=[ \r]*(?:\n|$))"
    r"|(?<=^|\n)\{\{?[%<]-? *(highlight|raw|comment)\b(?:(?!\1).)*+(?<=end|/ ?)\1[^{}]{0,9}\}\}?"
)
_TEMPLATE = re.compile(r"(?<=\{[{%])(?:[^{}\n]|\{\{[^{}\n]{0,100}+\}\}){0,500}+(?=\})")
_BLOCK_START = re.compile(r"\A(\d*)((?<=\d)[.)](?= )|(?<!\d)(?:[-+#](?= )|>))")
_SPECIAL = "\\`*_[]<|~&$"

Found = tuple[int, int, Piece]


def read_markdown(source: str, document: Document) -> list[Edit]:
    return list(_Reader(source, document).edits())


class _Reader:
    def __init__(self, source: str, document: Document) -> None:
        self._source, self._document = source, document
        # The parser reads blanks for those blocks, and one word for what a template's tag holds.
        masked = _BLOCK.sub(lambda block: re.sub(r"[^\r\n]", " ", block[0]), source)
        self._masked = _TEMPLATE.sub(
            lambda inner: inner[0][:1].strip().ljust(len(inner[0]), "x"), masked
        )
        self._starts = [0, *(one.end() for one in re.finditer(r"\r\n?|\n", source)), len(source)]
        self._html = HtmlReader("é", document)
        self._inner = self._html.inner

    def edits(self) -> Iterator[Edit]:
        source, position = self._source, 0
        is_in_table = is_untitled = False
        yield from read_toml_front_matter(source, self._document)
        for token in _parser().parse(self._masked):
            is_in_table = token.type == "table_open" or (
                is_in_table and token.type != "table_close"
            )
            if not token.map:
                continue
            start = self._starts[token.map[0]]
            raw = source[start : self._starts[token.map[1]]] if token.type != "inline" else ""
            if token.type == "front_matter":
                yield from read_front_matter(raw, self._document)
            elif token.type == "html_block":
                # What a quote or a list puts before its lines is no text of the block's.
                opening = raw.find("<")
                if "\n" not in raw.strip() or ">" not in raw[:opening]:
                    with suppress(Error):  # a comment may go on in the next block
                        edits = read_html(raw[opening:], self._document, self._html)
                        yield from (
                            Edit(start + opening + a, start + opening + b, text)
                            for a, b, text in edits
                        )
            elif token.type == "definition":
                yield from self._title(raw, start)
            elif token.type == "inline" and is_untitled:
                is_untitled = False
            elif token.type == "admonition_title_open":  # without one, it is named by its kind
                is_untitled = '"' not in source[start : self._starts[token.map[0] + 1]]
            elif token.type == "inline" and token.content and self._html.is_in_text:
                position = max(position, start)
                if edit := self._inline(token, position if is_in_table else None):
                    position = edit.end
                    yield edit

    def _inline(self, token: Token, cell: int | None) -> Edit | None:
        """A paragraph, a heading or a cell. The parser has it without what opens its lines."""
        assert token.map
        content, starts, places = token.content, [0], []
        for number, line in enumerate(content.split("\n"), token.map[0]):
            text, bounds = line.strip(), self._starts[number : number + 2] or [0, 0]
            if cell is None:
                place = self._masked.rfind(text, *bounds)
            else:
                place = self._masked.find(text.replace("|", "\\|"), cell, bounds[1])
            if place < 0:
                return None
            places.append(place - line.index(text))
            starts.append(starts[-1] + len(line) + 1)

        def raw(start: int, end: int) -> str:
            if cell is not None:
                first, last = (places[0] + i + content.count("|", 0, i) for i in (start, end))
                return self._source[first:last]
            lines = (bisect.bisect(starts, place) - 1 for place in (start, end))
            first, last = (
                places[n] + place - starts[n] for n, place in zip(lines, (start, end), strict=True)
            )
            return self._source[first:last]

        pieces = list(self._pieces(content, token.children or [], raw))
        escape = _escaper("".join(one for one in pieces if isinstance(one, str)))
        passage = self._document.add(Passage(pieces, escape, raw(0, len(content)), self._inner))
        return Edit(places[0], places[0] + len(passage.raw or ""), partial(_written, passage))

    def _pieces(
        self, content: str, tokens: list[Token], raw: Callable[[int, int], str]
    ) -> Iterator[Piece]:
        found = list(self._items(content, tokens, raw))
        extensions = (
            (*one.span(), Tag(raw(*one.span()), "break")) for one in _EXTENSION.finditer(content)
        )
        position = 0
        for start, end, piece in sorted([*found, *extensions], key=lambda one: (one[0], -one[1])):
            if start >= position:
                yield from (raw(position, start), piece)
                position = end
        yield raw(position, len(content))

    def _items(
        self, content: str, tokens: list[Token], raw: Callable[[int, int], str]
    ) -> Iterator[Found]:
        tags, label = [], ""
        for token in tokens:
            if token.type == "text" or "place" not in token.meta:
                continue
            (start, end), (kind, _, side) = token.meta["place"], token.type.rpartition("_")
            if kind == "strong":  # its other character's token is left empty
                start, end = (start - 1, end) if side == "open" else (start, end + 1)
            elif token.type.endswith("break"):
                start = len(content[:start].rstrip(" "))
            code = raw(start, end)
            if token.type == "html_inline":
                tags.append(
                    tokens_of(content[start:end])[0]._replace(start=start, code=content[start:end])
                )
            elif token.type.endswith("break"):
                is_soft = token.type == "softbreak" and not _EXTENSION.match(content, end)
                is_soft &= not _EXTENSION.match(content, content.rfind("\n", 0, start) + 1)
                yield start, end, Wrap(code) if is_soft else Tag(code, "break")
            elif token.type == "text_special":
                is_letter = token.content.isalpha()
                yield start, end, html.unescape(code) if is_letter else Tag(code)
            elif token.type in ("code_inline", "math_inline") or token.markup == "autolink":
                yield start, end, Verbatim(code)
            elif side in ("open", "close"):
                label = (
                    content[end : token.meta.get("label_end")]
                    if token.type == "link_open"
                    else label
                )
                # A link that is named by its text has to go on naming its definition.
                code = f"][{label}]" if kind == "link" and code in ("]", "][]") else code
                yield (
                    start,
                    end,
                    self._with_title(Tag(code, "opening" if side == "open" else "closing", kind)),
                )
            else:
                yield start, end, self._image(token, code) if token.type == "image" else Tag(code)
        yield from self._html_items(content, tags, raw)

    def _html_items(
        self, content: str, tags: list[Any], raw: Callable[[int, int], str]
    ) -> Iterator[Found]:
        """What lies between the tags of an element that is not translated is part of its item."""
        reader = HtmlReader("", self._document)
        gaps = [
            one._replace(
                kind="text",
                name="",
                start=(end := one.start + len(one.code)),
                code=content[end : following.start],
            )
            for one, following in itertools.pairwise(tags)
        ]
        for token, piece in reader.pieces(
            sorted(tags + gaps, key=lambda one: (one.start, bool(one.code)))
        ):
            if isinstance(piece, Item):
                place = token.start, token.start + len(token.code)
                yield (
                    *place,
                    piece if raw(*place) == piece.code else replace(piece, code=raw(*place)),
                )
        self._inner |= reader.inner

    def _image(self, token: Token, code: str) -> Tag:
        tag, alt = self._with_title(Tag(code)), token.content
        is_inline = code.startswith(f"![{alt}]") and code[len(alt) + 3 :] not in ("", "[]")
        edits = self._inner.setdefault(tag, [])
        if alt and is_inline and all(edit.start != 2 for edit in edits):
            edits.append(self._document.edit(2, Passage(marked_up(alt).pieces, _escaper(alt), alt)))
        return tag

    def _with_title(self, tag: Tag) -> Tag:
        if tag.code.endswith(")") and tag not in self._inner:
            self._inner[tag] = list(self._title(tag.code, 0))
        return tag

    def _title(self, code: str, offset: int) -> Iterator[Edit]:
        if (title := _TITLE.search(code, max(0, len(code) - 1000))) and title.lastindex:
            quote, text = code[title.start(title.lastindex) - 1], title[title.lastindex]
            passage = Passage(
                [text.replace(f"\\{quote}", quote)], lambda t: t.replace(quote, f"\\{quote}"), text
            )
            yield self._document.edit(offset + title.start(title.lastindex), passage)


def _written(passage: Passage) -> str:
    """A translation that starts with "3." or a dash must not become a list."""
    text = passage.written()
    return text if _BLOCK_START.match(passage.raw or "") else _BLOCK_START.sub(r"\1\\\2", text)


def _escaper(source: str) -> Callable[[str], str]:
    """Signs that the source has bare are harmless there, and may be part of a name."""
    table = str.maketrans({sign: f"\\{sign}" for sign in _SPECIAL if sign not in source})
    return lambda text: text.translate(table)


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"inline_definitions": True, "maxNesting": 100})
    parser.enable(["table", "strikethrough"]).disable("text_join").use(front_matter_plugin)
    parser.use(admon_plugin).use(deflist_plugin)
    parser.use(footnote_plugin, inline=False, move_to_end=False)
    parser.use(dollarmath_plugin, allow_space=False, allow_digits=False).disable("math_block")
    ruler = parser.inline.ruler
    for name, rule in zip(ruler.get_active_rules(), ruler.getRules(""), strict=True):
        ruler.at(name, partial(_with_places, rule))
    return parser


def _with_places(rule: Callable, state: Any, is_silent: bool) -> bool:
    """Run one of the parser's inline rules, and note where each token that it makes comes from."""
    start, known, was_pending = state.pos, len(state.tokens), bool(state.pending)
    if not rule(state, is_silent):
        return False
    tokens = state.tokens[known:]
    tokens = tokens[bool(was_pending and tokens and tokens[0].type == "text") :]
    if tokens and tokens[0].type == "link_open" and not tokens[0].markup:
        end = state.md.helpers.parseLinkLabel(state, start)
        tokens[0].meta |= {"place": (start, start + 1), "label_end": end}
        tokens[-1].meta["place"] = end, state.pos
    elif all(one.type == "text" for one in tokens):  # a run of signs that may become emphasis
        for one in tokens:
            one.meta["place"] = start, (start := start + len(one.content))
    else:
        tokens[0].meta["place"] = start, state.pos
    return True
