"""The fields at the top of a Markdown page. Only those that its readers see are translated."""

import json
import re
from collections.abc import Iterator
from functools import partial

import yaml

from nc.documents.document import Document, Edit, Mark, Passage
from nc.errors import Error, first_line

_READ = ("title", "subtitle", "description", "summary", "excerpt", "sidebar_label")


def read_front_matter(block: str, document: Document) -> Iterator[Edit]:
    """`block` is YAML, with the lines of dashes around it."""
    try:
        fields = yaml.compose(block[: block.rstrip().rindex("\n")], yaml.SafeLoader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise Error(f"its front matter is not valid YAML: {first_line(error)}") from None
    for key, value in fields.value if isinstance(fields, yaml.MappingNode) else ():
        start, end = value.start_mark.index, value.end_mark.index
        is_shared = start < key.end_mark.index or block[start : start + 1] == "&"
        if is_shared or not value.tag.endswith(":str"):
            continue
        if key.value in ("lang", "language"):
            document.marks.append(Mark("source", value.value, key.value))
            yield from document.relabelled(start + bool(value.style), value.value)
        elif key.value in _READ:
            raw = block[start:end].rstrip()
            passage = document.add(Passage([value.value.strip()], raw=raw))
            yield Edit(start, start + len(raw), partial(_quoted, passage, not value.style))


def read_toml_front_matter(source: str, document: Document) -> Iterator[Edit]:
    """Hugo's, between lines of plus signs."""
    end = source.find("\n+++") if source.startswith("+++") else 0
    for field in re.finditer(
        rf'(?m)^(?:{"|".join(_READ)}) *= *("([^"\\\n]+)")', source[: max(0, end)]
    ):
        passage = document.add(Passage([field[2]], raw=field[1]))
        yield Edit(field.start(1), field.end(1), partial(_quoted, passage, False))


def _quoted(passage: Passage, may_be_bare: bool) -> str:
    text = passage.written()
    is_safe = may_be_bare and yaml.safe_dump(text, allow_unicode=True, width=1 << 30).startswith(
        text
    )
    return text if passage.is_unchanged or is_safe else json.dumps(text, ensure_ascii=False)
