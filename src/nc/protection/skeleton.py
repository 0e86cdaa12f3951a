"""A segment in which one character stands for each span and tag, so that no cut can divide one."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

import regex

from nc.text.lines import clean, visible
from nc.text.segment import Item, Piece, Tag, Verbatim

# Unicode has assigned nothing in these planes, and each range outnumbers a segment's characters.
_FIRST_TAG, _FIRST_SPAN = 0x40000, 0x80000
TAGS, SPANS = "\U00040000-\U0007ffff", "\U00080000-\U000dffff"
TAG, SPAN, KEY = (regex.compile(f"([{ranges}])") for ranges in (TAGS, SPANS, TAGS + SPANS))
_LONGEST_READ = 48  # bytes of a span that a model may be given
_DEEPEST_UNCLOSED = 32  # tags that may be left open inside a pair


class Span(NamedTuple):
    """A stretch that takes part in its sentence, and whose translation is known."""

    kind: Literal["number", "ordinal", "time", "name", "term", "and"]  # what it is to its sentence
    source: str
    target: str
    is_legible: bool = False  # whether a model might get it right unaided
    is_quantity: bool = False  # which any spelling of its value translates
    has_unit: bool = False
    with_unit: str = ""  # the target, should the model get a unit that comes after it wrong
    example: str = ""  # a number that takes the same plural form
    forms: tuple[str, ...] = ()  # of a term's target, besides the given one
    is_by_lemma: bool = False  # whether a term was found in another form than its entry's

    @property
    def is_word(self) -> bool:
        """Whether it takes the case of its sentence, which "iPhone" doesn't."""
        if self.kind == "term":
            return not any(map(str.isupper, self.target.split(" ")[0][1:]))
        return self.is_quantity and self.target[:3].isalpha()


Found = tuple[int, int, Span | Tag]


class Skeleton:
    def __init__(self, pieces: Sequence[Piece]) -> None:
        self.tags: dict[str, Tag] = {}
        self.spans: dict[str, Span] = {}
        self.partners: dict[str, str] = {}  # each opening's closing, and the reverse
        self._items: dict[str, Item] = {}  # the reader's; all else comes out as text
        self.text = "".join(
            visible(one) if isinstance(one, str) else self._add_item(one) for one in pieces
        )
        # A tag whose partner is in another segment still reaches to this one's edge.
        self.partners |= {
            k: "" for k, tag in self.tags.items() if tag.role in ("opening", "closing")
        }
        self.pair(0)

    def add(self, item: Span | Tag) -> str:
        """The character that stands for it from now on."""
        if isinstance(item, Tag):
            self.tags[key := chr(_FIRST_TAG + len(self.tags))] = item
        else:
            if len(source := item.source[:_LONGEST_READ].encode()) >= _LONGEST_READ:
                clipped = source[:_LONGEST_READ].decode(errors="ignore")
                item = item._replace(source=clipped, is_legible=False)
            self.spans[key := chr(_FIRST_SPAN + len(self.spans))] = item
        return key

    def replaced(self, text: str, found: Iterable[Found], skips_tags: bool = False) -> str:
        """`text` with a character for each of these stretches, which come in order.

        If their places don't count tags, a tag inside one moves to its edge.
        """
        if not (found := list(found)):
            return text
        skips_tags = skips_tags and bool(TAG.search(text))
        places = (
            [i for i, c in enumerate(text) if c not in self.tags]
            if skips_tags
            else range(len(text))
        )
        pieces, position = [], 0
        for first, end, item in found:
            first, end = places[first], places[end - 1] + 1
            key, tags = self.add(item), "".join(TAG.findall(text, first, end)) * skips_tags
            opens = tags and self.tags[tags[0]].role == "opening"
            pieces += [text[position:first], tags + key if opens else key + tags]
            position = end
        return "".join([*pieces, text[position:]])

    def is_balanced(self, text: str) -> bool:
        """Whether it has the partner of each of its tags, and no break."""
        own = set(TAG.findall(text))
        return all(
            self.partners.get(key, key) in own and self.tags[key].role != "break" for key in own
        )

    def pair(self, first: int) -> None:
        """Find the partners among the tags from that one on. Pairs nest."""
        opened: list[str] = []
        for key in map(chr, range(_FIRST_TAG + first, _FIRST_TAG + len(self.tags))):
            if (tag := self.tags[key]).role == "opening":
                opened.append(key)
            elif tag.role == "closing":
                for place in range(len(opened))[: -_DEEPEST_UNCLOSED - 1 : -1]:
                    if self.tags[opened[place]].name == tag.name:
                        self.partners |= {key: opened[place], opened[place]: key}
                        del opened[place:]
                        break

    def source(self, text: str) -> str:
        """`text` as a model would read it: with the spans, and without the tags."""
        return KEY.sub(lambda key: self.spans[key[0]].source if key[0] in self.spans else "", text)

    def pieces(self, text: str) -> list[Piece]:
        """`text` with the reader's items, and with the target of all else that has a character."""
        found: list[Piece] = []
        for one in filter(None, KEY.split(text) if self.tags or self.spans else [text]):
            if one in self._items:
                found.append(self._items[one])
            elif one in self.tags or one in self.spans:
                found += self.pieces(
                    self.tags[one].code if one in self.tags else self.spans[one].target
                )
            else:
                found.append(one)
        return found

    def written(self, text: str, escape: Callable[[str], str]) -> list[Piece]:
        """Its `pieces`, with their text escaped for the reader's format."""
        return [escape(one) if isinstance(one, str) else one for one in self.pieces(text)]

    def _add_item(self, item: Item) -> str:
        if isinstance(item, Tag):
            key = self.add(item)
        else:
            assert isinstance(item, Verbatim)
            source, key = (
                clean(item.word or item.code[:80]) or "X",
                chr(_FIRST_SPAN + len(self.spans)),
            )
            span = Span("and" if item.word == "&" else "name", source, key)
            self.add(
                span._replace(kind="number", example=item.word) if item.word.isdecimal() else span
            )
        self._items[key] = item
        return key
