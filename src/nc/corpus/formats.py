"""Text as it is published. A file's ending says its format, and languages pick its sides."""

import itertools
import json
import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal

from nc import limits
from nc.corpus import archives, catalogues, markup, tables
from nc.corpus.tables import Side
from nc.errors import Error, first_line, import_extra
from nc.text.languages import language_of_file
from nc.text.lines import (
    STANDARD_STREAM,
    Readable,
    aligned,
    clean,
    lines_or_none,
    on_one_line,
    within_limit,
)

log = logging.getLogger(__name__)

Texts = tuple[str | None, ...]  # one for each side. None stands for a text over the length limit

_ENDING = re.compile(
    r"(?i)\.(tmx|xml|sgm|sgml|csv|tsv|jsonl?|ndjson|parquet|(?:sdl|mq)?xli?ff?|po)(\.(gz|bz2|xz|zst))?$"
)
_RECORDS_TO_FIND_SIDES = 10_000


Use = Literal["corpus", "glossary", "memory"]  # a memory keeps its inline codes and line breaks


def read_sides(
    path: Path,
    sides: Sequence[Side],
    encoding: str = "utf-8",
    columns: Sequence[int] | None = None,
    use: Use = "corpus",
) -> Iterator[Texts]:
    """Any other file is plain lines if one side is wanted, and TSV if two are."""
    if not (inside := archives.split_path(path)):
        return _of_file(Readable.of(path), sides, encoding, columns, use)
    files = _chosen_members(*inside, sides)
    if len(files) == 1:
        return _of_file(files[0], sides, encoding, columns, use, is_packed=True)
    streams = [_of_file(file, [side], encoding) for file, side in zip(files, sides, strict=True)]
    rows = aligned([(text for (text,) in one) for one in streams], [file.name for file in files])
    return map(tuple, rows)


def side_or_none(path: Path, side: Side, encoding: str = "utf-8") -> Iterator[str | None]:
    return (text for (text,) in read_sides(path, [side], encoding))


def read_side(path: Path, side: Side, encoding: str = "utf-8") -> Iterator[str]:
    return within_limit(side_or_none(path, side, encoding), Readable.of(path).name)


def read_glossary(path: Path, sides: Sequence[Side], encoding: str = "utf-8") -> dict[str, str]:
    terms: dict[str, str] = {}
    for pair in read_sides(path, sides, encoding, use="glossary"):
        source, target = (clean(side or "") for side in pair)
        if bool(source) != bool(target):
            raise Error(f"{path}: the term {source or target!r} has nothing on its other side")
        if source and terms.setdefault(source, target) != target:
            raise Error(f"{path}: {source!r} is both {terms[source]!r} and {target!r}; keep one")
    return terms


def read_units(
    path: Path, sides: Sequence[Side], encoding: str = "utf-8"
) -> Iterator[tuple[str, str]]:
    """A translation memory's pairs, less any that lack a side or are over the length limit."""
    counts: Counter[int] = Counter()  # by how many sides they have
    for source, target in read_sides(path, sides, encoding, use="memory"):
        counts[bool(source) + bool(target)] += 1
        if source and target:
            yield source, target
    if counts[1] or not counts[2]:
        log.warning("%s has %d finished pairs, and %d with one side", path, counts[2], counts[1])


def on_disk(path: Path) -> Path:
    """The file that holds `path`, which may name a file in an archive."""
    return (archives.split_path(path) or [path])[0]


def refuse_overwriting(output: Path, inputs: Iterable[Path]) -> None:
    if output != STANDARD_STREAM and output.is_file():
        for path in inputs:
            file = on_disk(path)
            found = os.fstat(0) if path == STANDARD_STREAM else file.exists() and file.stat()
            if found and os.path.samestat(found, output.stat()):
                raise Error(f"{output} is also an input: choose another output file")


def is_published_format(path: Path) -> bool:
    return bool(archives.split_path(path)) or ending_of(path.name) in ("sgm", "sgml", "xml", "tmx")


def picked(
    records: Iterable[Any], name: str, sides: Sequence[Side], use: Use = "corpus"
) -> Iterator[Texts]:
    """The sides of records that have them by name, perhaps under `translation`."""

    @cache
    def keys_among(keys: tuple[str, ...]) -> list[str | None]:
        alone = "text" if len(sides) == 1 and "text" in keys else None
        return [side.among(keys) or alone for side in sides]

    def texts_of(record: Any) -> Mapping[str, Any]:
        if not isinstance(record, dict | Mapping):
            raise Error(
                f"{name}: expected an object with a text for each language, not {record!r:.40}"
            )
        return (
            nested
            if (nested := record.get("translation")) and isinstance(nested, Mapping)
            else record
        )

    # A translation memory may open with units that lack a language.
    remaining, opening = map(texts_of, records), []
    for texts in itertools.islice(remaining, _RECORDS_TO_FIND_SIDES):
        opening.append(texts)
        if len(set(keys := keys_among(tuple(texts))) - {None}) == len(sides):
            # A language that was named without its script keeps to the one that came first.
            sides = [side.in_script_of(key) for side, key in zip(sides, keys, strict=True)]
            keys_among.cache_clear()
            break
    else:
        if opening:
            raise tables.lacking(name, dict.fromkeys(key for one in opening for key in one), sides)
    for texts in itertools.chain(opening, remaining):
        keys = keys_among(tuple(texts))
        yield tuple([_as_line(_text_of(texts[key], name), use) if key else "" for key in keys])


def _text_of(value: Any, name: str) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, Mapping | list):
        raise Error(f"{name}: expected text, not {value!r:.40}")
    return "" if value is None or value != value else str(value)  # pandas writes NaN for no text


def _of_file(
    file: Readable,
    sides: Sequence[Side],
    encoding: str,
    columns: Sequence[int] | None = None,
    use: Use = "corpus",
    is_packed: bool = False,
) -> Iterator[Texts]:
    ending, lines = ending_of(file.name), lines_or_none(file, encoding)
    if ending == "json" and not sides[1:]:  # it may as well be a document that is read as lines
        opening = list(itertools.islice(lines, 1))
        is_record = opening and re.fullmatch(r'\s*\{\s*".*\}\s*', opening[0] or "")
        ending, lines = "jsonl" if is_record else "", itertools.chain(opening, lines)
    if ending in ("tmx", "xml", "parquet") or (sides[1:] and re.search("xl|po", ending)):
        yield from picked(_binary_records(file, ending, sides, use), file.name, sides, use)
    elif "json" in ending:
        yield from picked(_json_records(lines, file.name), file.name, sides, use)
    elif ending in ("sgm", "sgml"):
        if sides[1:]:
            raise Error(f"{file.name} has one side: give --source and --target")
        yield from ((_as_line(text),) for text in markup.sgml_segments(lines, file.name))
    elif ending == "csv":
        cells = tables.csv_rows(lines, file.name)
        rows = tables.columns_of(cells, file.name, sides, columns, True, use == "glossary")
        yield from (tuple(text and _as_line(text, use) for text in row) for row in rows)
    elif sides[1:] or (ending == "tsv" and is_packed):
        cells = tables.tsv_rows(lines)
        yield from tables.columns_of(cells, file.name, sides, columns, False, use == "glossary")
    else:
        yield from ((line,) for line in lines)


def _binary_records(
    file: Readable, ending: str, sides: Sequence[Side], use: Use
) -> Iterator[Mapping[str, Any]]:
    parquet = import_extra("pyarrow.parquet", "parquet") if ending == "parquet" else None
    with file.open() as opened:
        try:
            if parquet:
                for batch in parquet.ParquetFile(opened).iter_batches(1000):
                    yield from batch.to_pylist()
            elif ending == "po":
                yield from catalogues.po_records(opened, file.name, sides)
            else:
                yield from markup.xml_records(opened, file.name, use == "memory")
        except Error:
            raise
        except Exception as error:  # each decompressor has an error type of its own
            raise Error(f"cannot read {file.name}: {first_line(error)}") from None


def _json_records(lines: Iterable[str | None], name: str) -> Iterator[Any]:
    for number, line in enumerate(remaining := iter(lines), 1):
        try:
            if number == 1 and (line or "").lstrip().startswith("["):  # one array of them all
                yield from json.loads("".join(one or "" for one in (line, *remaining)))
            elif line is None or line.strip():
                yield json.loads(line or "{}")
        except (ValueError, RecursionError):
            raise Error(f"{name}, line {number}: expected a JSON object") from None


def _chosen_members(archive: Path, named: str, sides: Sequence[Side]) -> list[Readable]:
    """One file with all the sides, or a file for each. A name may be the start of theirs."""
    members = archives.members(archive)
    if named in members:
        return [members[named]]
    names = [name for name in members if name.startswith(named)]
    languages = {name: language for name in names if (language := language_of_file(name))}
    best = [side.among(languages.values()) for side in sides]
    chosen = [[name for name, own in languages.items() if own == one] for one in best]
    if all(len(one) == 1 for one in chosen) and len({one[0] for one in chosen}) == len(sides):
        return [members[name] for [name] in chosen]
    if len(names) == 1:
        return [members[names[0]]]
    if len(set(languages.values())) > 1 and not all(chosen):
        raise tables.lacking(archive, sorted(set(languages.values())), sides)
    listed = ", ".join(list(members)[:6]) or "no text"
    raise Error(f"{archive} holds {listed}: name a file, or the start of two, as {archive}/NAME")


def ending_of(name: str) -> str:
    return match[1].lower() if (match := _ENDING.search(name)) else ""


def _as_line(text: str, use: Use = "corpus") -> str | None:
    if len(text) > limits.LINE_CHARACTERS:
        return None
    return text if use == "memory" else on_one_line(text)
