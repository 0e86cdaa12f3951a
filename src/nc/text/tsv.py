"""Sentence pairs from a tab-separated file. Quotes are text, unless a spreadsheet added them."""

import itertools
from collections.abc import Iterable, Iterator

from nc.errors import Error

_HEADERS = [("source", "target"), ("src", "tgt"), ("src", "trg")]


def tsv_pairs(
    lines: Iterable[str | None],
    name: str,
    languages: tuple[str, str],
    columns: tuple[int, int] | None,
) -> Iterator[tuple[str | None, str | None]]:
    """`columns` are counted from 1. Without them, a header picks two, or else the first two do."""
    first, second = (column - 1 for column in columns or (1, 2))
    headers = [tuple(language.lower() for language in languages), *_HEADERS]
    opening = list(itertools.islice(remaining := iter(lines), 100))
    sample = [cell for line in opening if line for cell in line.split("\t") if cell]
    quotes_all = len(sample) > 4 and all(map(_is_quoted, sample))
    width = 0
    for number, line in enumerate(itertools.chain(opening, remaining), 1):
        if line is None or not line.strip():
            yield line, line
            continue
        cells = [_unquoted(cell, quotes_all) for cell in line.split("\t")]
        if number <= len(opening):  # a header may come after a title
            titles = [cell.strip().lower() for cell in cells]
            if header := next((h for h in headers if set(h) <= set(titles)), None):
                first, second = (first, second) if columns else map(titles.index, header)
                width = len(cells)
                continue
        if not width and len(cells) > 2 and not columns and cells[0].isdigit():
            raise Error(f"{name} starts with a column of numbers: give --columns, as 2 3")
        width = width or len(cells)
        if problem := _misfit(cells, width, max(first, second) + 1):
            raise Error(f"{name}, line {number}: {problem}")
        cells += [""] * (width - len(cells))
        yield cells[first], cells[second]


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
