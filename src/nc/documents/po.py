"""Gettext's catalogues: each empty message is filled, and marked as fuzzy."""

import gettext
import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from babel import localedata
from babel.messages import Catalog, Message, pofile
from babel.messages.plurals import get_plural

from nc.corpus.catalogues import without_accelerator
from nc.documents.document import Document, Edit, Mark, Passage, notes_on
from nc.documents.messages import message_pieces
from nc.errors import Error
from nc.text.segment import Piece, Verbatim

_LINE = re.compile(
    r'\s*+(?:#.*|msgstr\[\d\]|(msg\w++(?:\[\d++\])?)?\s*+("(?:[^"\\]++|\\.)*+"))?\s*+'
)
_COUNT = re.compile(r"(%(?:\d+\$|\(\w+\))?'?l{0,2}[diun]|\{(?:0|n|count|num\w*)\})")
_PLURAL_FORMS = re.compile(r"\s*nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;]+);?\s*")
_MOST_FORMS = 9


class _Entries(Catalog):
    """Takes Babel's messages as they come: it would merge equal ones, and rewrite the header."""

    num_plurals = _MOST_FORMS

    def __init__(self) -> None:
        super().__init__()
        self.entries: list[Message] = []

    def __setitem__(self, id: object, message: Message) -> None:
        self.entries.append(message)


def read_po(source: str, document: Document) -> list[Edit]:
    lines = source.split("\n")
    spaced = []  # as Babel needs them
    for number, line in enumerate(lines, 1):
        if not (found := _LINE.fullmatch(line)):
            raise Error(f"line {number} is neither a comment nor a keyword with a quoted string")
        spaced.append(f"{found[1]} {found[2]}" if found[1] else line)
    catalogue = _Entries()
    try:
        pofile.PoFileParser(catalogue, ignore_obsolete=True, abort_invalid=True).parse(spaced)
    except pofile.PoFileError as error:
        raise Error(f"line {error.lineno + 1}: {str(error).rpartition(' on ')[0]}") from None
    except (ValueError, IndexError):
        raise Error("it has a msgstr without a msgid") from None
    return list(_Reader(lines, document).edits(catalogue.entries))


class _Reader:
    def __init__(self, lines: list[str], document: Document) -> None:
        self._lines, self._document = lines, document
        self._starts = [0, *itertools.accumulate(len(line) + 1 for line in lines)]
        self._newline = "\r\n" if lines[0].endswith("\r") else "\n"

    def edits(self, entries: list[Message]) -> Iterator[Edit]:
        header = next((one for one in entries if not (one.id or one.context)), None)
        fields = dict(re.findall(r"(?m)^([\w-]+): *(.*)$", str(header.string) if header else ""))
        for side, field in (("target", "Language"), ("source", "X-Source-Language")):
            if language := fields.get(field, "").partition("@")[0].strip():
                self._document.marks.append(Mark(side, language, field))
        untranslated = [one for one in entries if one.id and not any(one.string or ())]
        target, forms = self._document.target_language, fields.get("Plural-Forms", "")
        # A template's plural forms are those of its own language.
        is_template = not fields.get("Language") and len(untranslated) + bool(header) == len(
            entries
        )
        if is_template or not _examples(forms):
            forms = get_plural(target.code if localedata.exists(target.code) else "en").plural_forms
        examples = _examples(forms)
        empty = [one for one in entries if one.id and not all(_strings(one)[: len(examples)])]
        changes = {"Language": fields.get("Language") or target.tag.replace("-", "_")}
        if "Plural-Forms" in fields or any(one.pluralizable for one in empty):
            changes["Plural-Forms"] = forms
        if not re.search("charset=(?!CHARSET)", fields.get("Content-Type", "")):
            changes["Content-Type"] = "text/plain; charset=UTF-8"
        if empty:
            yield from self._header(
                header, {k: v for k, v in changes.items() if v != fields.get(k)}
            )
        for entry in empty:
            yield from self._filled(entry, examples)

    def _header(self, header: Message | None, changes: dict[str, str]) -> Iterator[Edit]:
        lines = {name: f'"{name}: {value}\\n"' for name, value in changes.items()}
        if not header:
            yield Edit(0, 0, self._newline.join(['msgid ""', 'msgstr ""', *lines.values(), "", ""]))
            return
        first, end = self._translations(header)
        start, stop = self._range(first, end)
        text = "\n".join(self._lines[first:end])
        # A field may go on in the next string.
        for field in re.finditer(
            r'(?:(?<=")|(?<=\\n))([\w-]+):(?:[^\\"]|"\s+"|\\[^n])*+(?:\\n)?', text
        ):
            if line := lines.pop(field[1], None):
                yield Edit(start + field.start(), start + field.end(), line[1:-1])
        added = ['"\\n"'] * (str(header.string)[-1:] not in ("", "\n") and bool(lines)) + [
            *lines.values()
        ]
        yield Edit(stop, stop, "".join(self._newline + line for line in added))

    def _filled(self, entry: Message, examples: list[list[int]]) -> Iterator[Edit]:
        texts: dict[str, tuple[str, int | None]] = {"msgstr": (str(entry.id), None)}
        if not isinstance(entry.id, str):
            texts = {
                f"msgstr[{i}]": _text_for(own, *entry.id[:2]) for i, own in enumerate(examples)
            }
        given = dict(zip(texts, _strings(entry), strict=False))
        forms = {key: self._form(*text) for key, text in texts.items() if not given[key]}

        def translations() -> str:
            strings = {key: given[key] or forms[key].text() for key in texts}
            lines = (f"{key} {pofile.normalize(text, width=0)}" for key, text in strings.items())
            return "\n".join(lines).replace("\n", self._newline)

        def comment() -> str:
            notes = notes_on([form.passage for form in forms.values()])
            return "".join(f"# {note}{self._newline}" for note in notes)

        # The entry starts at the first line with text after the one before.
        keyword = first = (entry.lineno or 1) - 1
        for number in reversed(range(keyword)):
            line = self._lines[number].lstrip()
            if line.startswith(("msgstr", "#~")):
                break
            first = number if line.startswith(("#", "msgctxt")) else first
        yield Edit(self._starts[first], self._starts[first], comment)
        heads = {i: self._lines[i].lstrip()[:2] for i in range(first, keyword + 1)}
        if flags := [i for i, head in heads.items() if head == "#,"]:
            place = self._starts[flags[0]] + self._lines[flags[0]].index(",") + 1
            yield Edit(place, place, " fuzzy," * (not entry.fuzzy))
        else:
            place = self._starts[next(i for i, head in heads.items() if head in ("#|", "ms"))]
            yield Edit(place, place, f"#, fuzzy{self._newline}")
        yield Edit(*self._range(*self._translations(entry)), translations)

    def _form(self, text: str, count: int | None) -> "_Form":
        text, key = without_accelerator(text)
        pieces: list[Piece] = []
        for piece in message_pieces(text, self._document.target_language, str):
            parts = _COUNT.split(piece) if isinstance(piece, str) and count is not None else [piece]
            pieces += [
                Verbatim(str(one), str(count)) if i % 2 else one for i, one in enumerate(parts)
            ]
        return _Form(self._document.add(Passage(pieces, raw=text)), key)

    def _translations(self, entry: Message) -> tuple[int, int]:
        """The first line of an entry's msgstr, and the one after its last."""
        numbers = range((entry.lineno or 1) - 1, len(self._lines))
        first = end = next(i for i in numbers if self._lines[i].lstrip().startswith("msgstr"))
        for number in range(first, len(self._lines)):
            if line := self._lines[number].strip():
                if not line.startswith(("msgstr", '"')):
                    break
                end = number + 1
        return first, end

    def _range(self, first: int, end: int) -> tuple[int, int]:
        return self._starts[first], self._starts[end - 1] + len(self._lines[end - 1].rstrip("\r"))


class _Form(NamedTuple):
    passage: Passage
    accelerator: str  # as in "&File": the sign and its letter

    def text(self) -> str:
        """With the accelerator before the same letter, or else the first."""
        text = self.passage.written()
        if not self.accelerator:
            return text
        sign, letter = self.accelerator[0], self.accelerator[1]
        found = (re.search(rf"(?i)(?<![%{{\\]){one}", text) for one in (letter, r"[^\W\d_]"))
        place = next((one.start() for one in found if one), 0)
        return text[:place] + sign + text[place:]


def _strings(entry: Message) -> list[str]:
    return [entry.string] if isinstance(entry.string, str) else list(entry.string or ())


def _text_for(numbers: list[int], singular: str, plural: str) -> tuple[str, int]:
    """What to translate for the plural form that these numbers take, and one of the numbers."""
    # The singular may say "one", which won't do for a form that 21 takes too.
    lacks_count = numbers[1:] and _COUNT.search(plural) and not _COUNT.search(singular)
    is_singular = numbers[0] == 1 and 2 not in numbers and not lacks_count
    return singular if is_singular else plural, 10 if 2 in numbers and 10 in numbers else numbers[0]


def _examples(plural_forms: str) -> list[list[int]]:
    """For each form, the numbers that take it, from 1 up. None if the rule can't be read."""
    if rule := _PLURAL_FORMS.fullmatch(plural_forms):
        with suppress(ValueError, ArithmeticError):
            form_of = gettext.c2py(rule[2])
            numbers = [*range(1, 200), 0]
            return [[n for n in numbers if form_of(n) == i] or [100] for i in range(int(rule[1]))]
    return []
