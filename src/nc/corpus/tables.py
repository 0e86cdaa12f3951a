"""Text in columns: TSV and CSV, and how a header or a record's keys pick a side."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from nc.errors import Error
from nc.text.languages import Language, language_called

Cells = list[str] | None  # None stands for a line over the length limit
_TITLE_ROWS = 4  # at most, above a header
_USUAL_TITLES = {
    "source": ("source", "src", "original"),
    "target": ("target", "tgt", "trg", "reference", "ref", "translation"),
}
_FILLER = re.compile(r"(?<![a-z])(?:text|term|sentence|segment|string|lang|language)s?(?![a-z])")
_KEY_TITLES = ("key", "id", "name", "context")


class Side(NamedTuple):
    """Which text of a file is wanted."""

    role: str  # source or target
    language: str

    def among(self, titles: Iterable[str]) -> str | None:
        """The title that names it. A language's own variety comes before any other."""
        wanted, lowered = Language.named(self.language), {t.strip().lower(): t for t in titles}
        named = {title: _language_of(title) for title in lowered if wanted.is_known}
        kin = {title: language for title, language in named.items() if language.code == wanted.code}
        fitting = [
            *(title for title in lowered if title == self.language.lower()),
            *(title for title, language in kin.items() if language == wanted),
            *(title for title, language in kin.items() if language.script == wanted.script),
            *(title for title in kin if title.isalpha() or self.language.isalpha()),
            *(title for title in lowered if _gist(title) in _USUAL_TITLES[self.role]),
        ]
        return lowered[fitting[0]] if fitting else None

    def in_script_of(self, title: str | None) -> "Side":
        own = _language_of(title or "")
        is_narrower = self.language.isalpha() and own.is_known and not (title or "").isalpha()
        return self._replace(language=f"{self.language}-{own.script}") if is_narrower else self


def _gist(title: str) -> str:
    """A title in lower case, without the words that any column's might have."""
    return _FILLER.sub("", title.lower()).strip(" _-.:")


def _language_of(title: str, by_rare_code: bool = True) -> Language:
    """Of a title such as `de`, `en_text` or `Chinese (Traditional)`."""
    name, _, variety = _gist(title).rstrip(")").partition(" (")
    readings = (f"{variety} {name}", name) if variety else (name,)
    known = (language_called(one, by_rare_code) for one in readings)
    return next((one for one in known if one.is_known), Language())


class LacksLanguages(Error):
    pass


def lacking(name: object, titles: Iterable[str], sides: Sequence[Side]) -> Error:
    return LacksLanguages(
        f"{name} has {', '.join(titles)}, not {' and '.join(side.language for side in sides)}: "
        "set --source-language and --target-language"
    )


def tsv_rows(lines: Iterable[str | None]) -> Iterator[Cells]:
    """Quotes are text, unless a spreadsheet added them."""
    opening = list(itertools.islice(remaining := iter(lines), 100))
    sample = [cell for line in opening if line for cell in line.split("\t") if cell]
    quotes_all = len(sample) > 4 and all(map(_is_quoted, sample))
    for line in itertools.chain(opening, remaining):
        yield None if line is None else [_unquoted(cell, quotes_all) for cell in line.split("\t")]


def csv_rows(lines: Iterable[str | None], name: str) -> Iterator[Cells]:
    """With commas, or with the semicolons or tabs that spreadsheets write in their place."""
    opening = list(itertools.islice(remaining := (f"{line or ''}\n" for line in lines), 100))
    named = re.match(r'(?i)"?sep=(.)', opening[0]) if opening else None  # as Excel reads it
    del opening[: bool(named)]

    def regularity(delimiter: str) -> int:
        widths = [len(row) for row in csv.reader(opening, delimiter=delimiter) if len(row) > 1]
        return max(map(widths.count, widths), default=0)

    rows = csv.reader([])
    try:
        delimiter = named[1] if named else max("\t;,", key=regularity)
        yield from (
            rows := csv.reader(
                itertools.chain(opening, remaining), delimiter=delimiter, strict=True
            )
        )
    except csv.Error as error:
        raise Error(f"{name}, line {rows.line_num or 1}: {error}") from None


def columns_of(
    rows: Iterable[Cells],
    name: str,
    sides: Sequence[Side],
    columns: Sequence[int] | None,
    is_csv: bool = False,
    is_glossary: bool = False,
) -> Iterator[tuple[str | None, ...]]:
    """`columns` are counted from 1. Without them, a header picks, or else the first ones do."""
    opening = list(itertools.islice(remaining := iter(rows), 100))
    filled = {i: cells for i, cells in enumerate(opening, 1) if cells and "".join(cells).strip()}
    header_line, named = _header(filled, sides, is_glossary)
    header = filled.get(header_line, [])
    if not (columns or named):
        _refuse_to_guess(list(filled.values()), header, name, sides)
    places = [column - 1 for column in columns or named or range(1, len(sides) + 1)]
    width = len(header)
    for number, cells in enumerate(itertools.chain(opening, remaining), 1):
        if number <= header_line or (header and cells == header):  # or files were joined
            continue
        if cells is None or not "".join(cells).strip():
            yield (None if cells is None else "",) * len(sides)
            continue
        width = width or len(cells)
        if problem := _misfit(cells, width, max(places) + 1, is_csv):
            raise Error(f"{name}, line {number}: {problem}")
        cells += [""] * (width - len(cells))
        yield tuple(cells[place] for place in places)


def _header(
    rows: dict[int, list[str]], sides: Sequence[Side], is_glossary: bool
) -> tuple[int, list[int]]:
    """Its line, or 0, and the columns that it names, if it names them all."""
    for number, cells in itertools.islice(rows.items(), _TITLE_ROWS + 1):
        titles = [side.among(cells) for side in sides]
        if all(titles) and len(set(titles)) == len(sides):
            return number, [cells.index(title) + 1 for title in titles if title]
    for number, cells in itertools.islice(rows.items(), 1):
        lowered = [cell.strip().lower() for cell in cells]
        languages = {_language_of(cell, by_rare_code=False) for cell in lowered} - {Language()}
        # Many short words are also some language's code, as the German "es" and its "it" are.
        may_be_words = is_glossary and max(map(len, lowered)) < 3
        is_term = may_be_words and not any(side.among(cells) for side in sides)
        has_keys = len(cells) > 2 and _gist(lowered[0]) in _KEY_TITLES
        if (len(languages) > 1 and not is_term) or has_keys or lowered == ["text"]:
            return number, []
    return 0, []


def _refuse_to_guess(
    rows: list[list[str]], header: list[str], name: str, sides: Sequence[Side]
) -> None:
    if header[1:]:
        raise LacksLanguages(f"{lacking(name, header, sides)}, or give --columns")
    numbered = sum(len(cells) > 2 and cells[0].strip().isdigit() for cells in rows)
    if len(sides) == 1 and any(cells[1:] for cells in rows):
        raise Error(
            f"{name} has several columns, and no header that names {sides[0].language}: add one, "
            "or for plain text give the file another ending"
        )
    if 2 * numbered >= len(rows) > 0:
        raise Error(f"{name} starts with a column of numbers: give --columns, as 2 3")


def _misfit(cells: list[str], width: int, needed: int, is_csv: bool) -> str | None:
    if width < needed and is_csv:
        return f"expected {needed} columns, found {width}"
    if width < needed:
        return f"expected {needed} tab-separated columns, found {width}; a CSV file ends in .csv"
    if any(map(str.strip, cells[width:])):
        return f"{len(cells)} columns and not {width}: a separator in the text makes it ambiguous"
    if len(cells) < needed and "".join(cells).count('"') % 2:
        return "a line break inside quotes: each pair has to be on one line"
    return None


def _is_quoted(cell: str) -> bool:
    return len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in cell[1:-1].replace('""', "")


def _unquoted(cell: str, quotes_all: bool) -> str:
    """A spreadsheet quotes every cell, or those that hold quotes."""
    is_added = _is_quoted(cell) and (quotes_all or '""' in cell[1:-1])
    return cell[1:-1].replace('""', '"') if is_added else cell
