"""Sentence pairs from a tab-separated file. Quotes are text, unless a spreadsheet added them."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

from nc.errors import Error
from nc.text.languages import Language
from nc.text.lines import clean, read_lines

_HEADERS = [("source", "target"), ("src", "tgt"), ("src", "trg")]
_TITLE_ROWS = 4  # at most, above a header


def tsv_pairs(
    lines: Iterable[str | None],
    name: str,
    languages: tuple[str, str],
    columns: tuple[int, int] | None,
) -> Iterator[tuple[str | None, str | None]]:
    """`columns` are counted from 1. Without them, a header picks two, or else the first two do."""
    opening = list(itertools.islice(remaining := iter(lines), 100))
    sample = [cell for line in opening if line for cell in line.split("\t") if cell]
    quotes_all = len(sample) > 4 and all(map(_is_quoted, sample))

    def cells_of(line: str) -> list[str]:
        return [_unquoted(cell, quotes_all) for cell in line.split("\t")]

    rows = {i: cells_of(line) for i, line in enumerate(opening, 1) if line and line.strip()}
    header_line, named = _header(rows, languages)
    if not (columns or named) and _starts_with_ids(list(rows.values())):
        raise Error(f"{name} starts with a column of numbers: give --columns, as 2 3")
    first, second = (column - 1 for column in columns or named or (1, 2))
    header = rows.get(header_line, [])
    width = len(header)
    for number, line in enumerate(itertools.chain(opening, remaining), 1):
        if number <= header_line:
            continue
        if line is None or not line.strip():
            yield line, line
            continue
        if (cells := cells_of(line)) == header:  # files were joined
            continue
        width = width or len(cells)
        if problem := _misfit(cells, width, max(first, second) + 1):
            raise Error(f"{name}, line {number}: {problem}")
        cells += [""] * (width - len(cells))
        yield cells[first], cells[second]


def read_glossary(path: Path, languages: tuple[str, str], encoding: str) -> dict[str, str]:
    terms: dict[str, str] = {}
    for pair in tsv_pairs(read_lines(path, encoding), str(path), languages, None):
        source, target = (clean(side or "") for side in pair)
        if bool(source) != bool(target):
            raise Error(f"{path}: the term {source or target!r} has nothing on its other side")
        if source and terms.setdefault(source, target) != target:
            raise Error(f"{path}: {source!r} is both {terms[source]!r} and {target!r}; keep one")
    return terms


def _header(rows: dict[int, list[str]], languages: tuple[str, str]) -> tuple[int, list[int]]:
    """Its line and the two columns that it names, or 0 and none."""
    for number, cells in itertools.islice(rows.items(), _TITLE_ROWS + 1):
        titles = [cell.strip().lower() for cell in cells]
        for names in ([language.lower() for language in languages], *_HEADERS):
            if set(names) <= set(titles):
                return number, [titles.index(one) + 1 for one in names]
        codes = [Language.named(title).code for title in titles]
        wanted = [Language.named(language).code for language in languages]
        if len(set(wanted) - {"und"}) == 2 and set(wanted) <= set(codes):
            return number, [codes.index(one) + 1 for one in wanted]
    return 0, []


def _starts_with_ids(rows: list[list[str]]) -> bool:
    numbered = sum(len(cells) > 2 and cells[0].strip().isdigit() for cells in rows)
    return 2 * numbered >= len(rows) > 0


def _misfit(cells: list[str], width: int, needed: int) -> str | None:
    if width < needed:
        return f"expected {needed} tab-separated columns, found {width}"
    if any(map(str.strip, cells[width:])):
        return f"{len(cells)} columns and not {width}: a tab in the text makes the pair ambiguous"
    if len(cells) < needed and "".join(cells).count('"') % 2:
        return "a line break inside quotes: each pair has to be on one line"
    return None


def _is_quoted(cell: str) -> bool:
    return len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in cell[1:-1].replace('""', "")


def _unquoted(cell: str, quotes_all: bool) -> str:
    """A spreadsheet quotes every cell, or those that hold quotes."""
    is_added = _is_quoted(cell) and (quotes_all or '""' in cell[1:-1])
    return cell[1:-1].replace('""', '"') if is_added else cell
