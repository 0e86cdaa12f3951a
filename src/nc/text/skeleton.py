"""A line in which one character stands for each span and mark, so that no cut can divide one."""

from collections.abc import Sequence

import regex

from nc.text.items import Found, Mark, Span
from nc.text.spelling import LETTERS

# Unicode has assigned nothing in these planes, and each range outnumbers a line's characters.
_FIRST_MARK, _FIRST_SPAN = 0x40000, 0x80000
MARKS, SPANS = "\U00040000-\U0007ffff", "\U00080000-\U000dffff"
MARK, SPAN, ITEM = (regex.compile(f"[{ranges}]") for ranges in (MARKS, SPANS, MARKS + SPANS))


class Skeleton:
    def __init__(self, line: str, found: Sequence[Found]) -> None:
        self.marks: dict[str, Mark] = {}
        self.spans: dict[str, Span] = {}
        pieces, position = [], 0
        for start, end, item in found:
            pieces += [line[position:start], item if isinstance(item, str) else self.add(item)]
            position = end
        self.text = "".join([*pieces, line[position:]])
        self.partners = self._paired()
        self._has_words = bool(LETTERS.search(self.text))

    def add(self, item: Span | Mark) -> str:
        if isinstance(item, Mark):
            self.marks[key := chr(_FIRST_MARK + len(self.marks))] = item
        else:
            self.spans[key := chr(_FIRST_SPAN + len(self.spans))] = item
        return key

    def add_pair(self, opening: Mark, closing: Mark) -> tuple[str, str]:
        first, second = self.add(opening), self.add(closing)
        self.partners |= {first: second, second: first}
        return first, second

    def source(self, text: str) -> str:
        """As a model would read it: with the spans, and without the marks."""
        return ITEM.sub(lambda key: self.spans[key[0]].source if key[0] in self.spans else "", text)

    def verbatim(self, text: str) -> str:
        """As it was, but for terms, and for numbers in a line that is being translated."""

        def written(key: regex.Match) -> str:
            if span := self.spans.get(key[0]):
                return span.target if span.kind == "term" or self._has_words else span.source
            return self.marks[key[0]].text

        return ITEM.sub(written, text) if self.marks or self.spans else text

    def _paired(self) -> dict[str, str]:
        """Each opening's closing, and the reverse. Pairs nest, and tags come before brackets."""
        partners: dict[str, str] = {}
        opened: list[str] = []
        for key, mark in self.marks.items():
            if mark.role == "opening":
                opened.append(key)
            elif mark.role == "closing":
                reach = 32 if mark.text.startswith("<") else 1
                for place in reversed(range(max(0, len(opened) - reach), len(opened))):
                    if self.marks[opened[place]].name == mark.name:
                        partners |= {key: opened[place], opened[place]: key}
                        del opened[place:]
                        break
        return partners
