"""Candidates from other engines: Moses or Marian lists, fairseq logs, JSONL or plain text."""

import itertools
import json
import logging
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from nc import limits
from nc.corpus.formats import is_published_format, read_side
from nc.corpus.tables import Side
from nc.decoding.inputs import Candidate
from nc.errors import Error, import_extra
from nc.models.config import ROLES
from nc.selection.choice import Translation
from nc.text.languages import Language, language_of_file
from nc.text.lines import clean, name_of, on_one_line, read_lines
from nc.text.segmenters import remove_bpe_marks

log = logging.getLogger(__name__)

Format = Literal["auto", "moses", "fairseq", "jsonl", "plain"]

_SEPARATOR = "|||"
_ESCAPED = "&#124;&#124;&#124;"  # as Moses escapes a bar
_MOSES_LINE = re.compile(r"\s*(\d{1,9}) ?\|\|\|(.*)")
_FAIRSEQ_LINE = re.compile(r"([HDP])-(\d{1,9})(?:\t(.*))?")
_SPAN = re.compile(r" ?\|\d+-\d+(,[^|]*)?\|(?= |$)")  # Moses' source words for a phrase
_SCORE = r"-?\d+\.\d+(?:e-?\d+)?"
# One translation a line with more beside it: Sockeye's, CTranslate2's, Eole's and Marian's.
_DECORATED = [
    re.compile(rf"{_SCORE}(?:\t| \|\|\| ?)(.*)"),
    re.compile(rf"(.*?)(?:\t{_SCORE})+"),
    re.compile(r"(.*?) ?\|\|\| (?:WordScores=.*|\d[\d .,e-]*(?:\|\|\| WordScores=.*)?)"),
]
_ALIGNMENT = re.compile(r"\s*((\d+(-\d+)?=\d+(-\d+)?|\d+-\d+|[\d.e-]+(,[\d.e-]+)+)(\s+|$))+")


class _Malformed(Exception):
    pass


@dataclass
class _Entry:
    sentence: int
    text: str
    features: dict[str, float]
    is_summed: bool = False


def read_candidates(
    paths: Sequence[Path],
    sources: Sequence[str],
    encoding: str = "utf-8",
    format: Format = "auto",
    detokenise: str | None = None,
) -> list[list[Candidate]]:
    """Each sentence's candidates from all files, in order, with the features that all have.

    `detokenise` is the language of candidates that Moses has tokenised.
    """
    counts = [0] * len(sources)
    files = [_read_file(path, sources, counts, encoding, format) for path in paths]
    entries = list(itertools.chain.from_iterable(files))
    shared = set.intersection(*(set(entry.features) for entry in entries)) if entries else set()
    if len({entry.is_summed for entry in entries}) > 1:  # such totals can't be compared
        shared.discard("score")
    language = Language.named(detokenise).code
    moses = import_extra("sacremoses", "moses").MosesDetokenizer(language) if detokenise else None
    lists: list[list[Candidate]] = [[] for _ in sources]
    for entry in entries:
        text = without_marks(entry.text)
        features = {name: value for name, value in entry.features.items() if name in shared}
        text = moses.detokenize(text.split()) if moses else text
        lists[entry.sentence].append(Candidate(text, features, entry.is_summed))
    return lists


def _read_file(
    path: Path, sources: Sequence[str], counts: list[int], encoding: str, format: Format
) -> list[_Entry]:
    name, side = name_of(path), Side("target", language_of_file(path.name) or "target")
    is_published = is_published_format(path)
    lines = list(read_side(path, side, encoding) if is_published else read_lines(path, encoding))
    kind = _detect_format(lines) if format == "auto" else format
    while lines and not lines[-1].strip() and (kind == "jsonl" or len(lines) > len(sources)):
        lines.pop()
    if format == "auto" and kind == "plain":
        lines = _undecorated(lines)
    if kind in ("plain", "jsonl") and len(lines) != len(sources):
        raise Error(f"{name} has {len(lines)} lines, and the source has {len(sources)}")
    entries = _parse(kind, lines, counts, path)
    if kind == "moses" and all(map(_has_summed_total, entries)):
        entries = [replace(entry, is_summed=True) for entry in entries]
    covered = {entry.sentence for entry in entries}
    missing = [i + 1 for i, source in enumerate(sources) if i not in covered and clean(source)]
    if missing and (kind != "fairseq" or not entries):
        raise Error(f"{name} has no candidate for source line {missing[0]}")
    if missing:  # fairseq skips what is too long for it, and a shard's log has only its share
        log.warning(
            "%s has no candidate for %d source lines, such as line %d",
            name,
            len(missing),
            missing[0],
        )
    return entries


def _undecorated(lines: list[str]) -> list[str]:
    """The texts, if every line has scores, alignments or spans beside it in the same way."""
    filled = [line for line in lines if line.strip()]
    for pattern in _DECORATED:
        if all(map(pattern.fullmatch, filled)):
            return [match[1] if (match := pattern.fullmatch(line)) else line for line in lines]
    return (
        [_SPAN.sub("", line).strip(" ") for line in lines]
        if all(map(_SPAN.search, filled))
        else lines
    )


def _has_summed_total(entry: _Entry) -> bool:
    """Moses never divides its total by length, Marian only with `--normalize`, and we always."""
    marian = [value for name, value in entry.features.items() if re.fullmatch(r"F\d+", name)]
    total = entry.features.get("score")
    if total is None or not marian:
        return total is not None and "log_prob" not in entry.features
    return any(math.isclose(total, sum(marian) / n, rel_tol=1e-3) for n in (1, len(marian)))


def _detect_format(lines: Sequence[str]) -> Format:
    first = next((line for line in lines if line.strip()), "")
    if _MOSES_LINE.match(first):
        return "moses"
    if re.match(r'\s*\{\s*"(text|scores?|log_probs|nbest|sentence_id|translations?)"\s*:', first):
        return "jsonl"
    return "fairseq" if any(re.match(r"[HD]-\d+\t", line) for line in lines) else "plain"


def moses_lines(sentence: int, translation: Translation) -> Iterator[str]:
    for one in translation.nbest or [translation]:
        features = " ".join(f"{name}= {value:.6g}" for name, value in one.log_probs.items())
        text = one.text.replace(_SEPARATOR, _ESCAPED)
        yield f"{sentence} ||| {text} ||| {features} ||| {one.score:.6g}"


def _parse(kind: Format, lines: list[str], counts: list[int], path: Path) -> list[_Entry]:
    """Adds to `counts`, which has each sentence's candidates in all files so far."""
    entries: list[_Entry] = []
    # fairseq 0.10 brought the D lines, and scores in base 2.
    base = math.log(2) if any(line.startswith("D-") for line in lines) else 1.0
    for index, line in enumerate(lines):
        known = len(entries)
        try:
            if kind == "moses":
                entries += [_moses(line)] if line.strip() else []
                if entries and "score" in entries[0].features.keys() - entries[-1].features.keys():
                    raise _Malformed("it lacks the scores that the first line has")
            elif kind == "fairseq":
                _add_fairseq(line, lines[index - 1] if index else "", entries, base)
            elif kind == "jsonl":
                entries += _jsonl(index, line)
            else:
                entries.append(_Entry(index, line, {}))
            for entry in entries[known:]:
                _count(entry.sentence, counts)
        except _Malformed as error:
            raise Error(f"{name_of(path)}, line {index + 1}: {error}") from None
    return entries


def _count(sentence: int, counts: list[int]) -> None:
    if sentence >= len(counts):
        raise _Malformed(f"sentence {sentence}, but the source's are 0 to {len(counts) - 1}")
    counts[sentence] += 1
    if counts[sentence] > limits.CANDIDATES:
        raise _Malformed(f"sentence {sentence} has over {limits.CANDIDATES:,} candidates")


def without_marks(text: str) -> str:
    if text.lstrip().startswith("▁"):
        text = text.replace(" ", "").replace("▁", " ").strip(" ")
    return on_one_line(remove_bpe_marks(text))


def _number(text: object) -> float:
    try:
        if math.isfinite(value := float(text)):  # type: ignore[arg-type]
            return value
    except (TypeError, ValueError, OverflowError):
        pass
    raise _Malformed(f"expected a number, found {str(text).strip()[:30]!r}")


def _feature_name(name: str) -> str:
    """A file's `lm` is not our model's, and its `direct` is the engine's own log-probability."""
    return (
        "log_prob" if name == "direct" else f"file_{name}" if name in (*ROLES, "lenpen") else name
    )


def _moses(line: str) -> _Entry:
    if not (match := _MOSES_LINE.fullmatch(line)):
        raise _Malformed("expected: number ||| text ||| features ||| score")
    # The text may hold the separator, so the other fields are taken from the right.
    fields, features = match[2].split(_SEPARATOR), {}
    while len(fields) > 3 and _ALIGNMENT.fullmatch(fields[-1]):
        fields.pop()  # Moses puts alignments last
    if len(fields) > 2 or (len(fields) == 2 and not re.match(r"\s*\S+[=:] ", fields[-1])):
        features["score"] = _number(fields.pop())
    if len(fields) > 1:
        features = _moses_features(fields.pop()) | features
    while len(fields) > 1 and (_ALIGNMENT.fullmatch(fields[-1]) or "WordScores=" in fields[-1]):
        fields.pop()  # Marian puts them after the text
    text = _SEPARATOR.join(fields).replace(_ESCAPED, _SEPARATOR)
    text = _SPAN.sub("", text).strip(" ")
    return _Entry(int(match[1]), text, features)


def _moses_features(field: str) -> dict[str, float]:
    """`LM0= -3 TM0= -1 -2` gives LM0, TM0_1 and TM0_2. Older files write `lm:`."""
    groups: dict[str, list[float]] = {}
    name = "feature"
    for word in field.split():
        if word[-1] in "=:":
            name = _feature_name(word[:-1])
        else:
            groups.setdefault(name, []).append(_number(word))
    return {
        f"{name}_{place}" if values[1:] else name: value
        for name, values in groups.items()
        for place, value in enumerate(values, 1)
    }


def _add_fairseq(line: str, previous: str, entries: list[_Entry], base: float) -> None:
    """A hypothesis is an H line, which the D and P lines after it complete."""
    if not (match := _FAIRSEQ_LINE.fullmatch(line.rstrip(" "))):
        if re.match(r"[HD]-\d+ +-?\d", line):
            raise _Malformed("expected tabs between the fields")
        return
    kind, sentence, rest = match[1], int(match[2]), match[3] or ""
    score, _, text = rest.partition("\t")
    is_open = bool(entries) and entries[-1].sentence == sentence
    if kind == "P":
        if is_open:
            entries[-1].features["log_prob"] = base * sum(map(_number, rest.split()))
    elif kind == "D" and is_open and previous.startswith("H-"):
        entries[-1].text = text
    else:
        entries.append(_Entry(sentence, text, {"score": base * _number(score)}))


def _jsonl(index: int, line: str) -> list[_Entry]:
    try:
        record = json.loads(line)
        if "translation" in record:  # Sockeye's, whose text is the source and scores are costs
            texts = record.get("translations") or [record["translation"]]
            costs = record.get("scores") or [record["score"]]
            scores = [-_number(one[0] if isinstance(one, list) else one) for one in costs]
            record = {
                "nbest": [{"text": a, "score": b} for a, b in zip(texts, scores, strict=True)]
            }
        found = []
        for one in record.get("nbest") or [record]:
            features = {
                _feature_name(name): _number(value)
                for name, value in one.get("log_probs", {}).items()
            }
            features |= {"score": _number(one["score"])} if "score" in one else {}
            found.append(_Entry(index, on_one_line(one["text"]), features))
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise _Malformed(
            "expected a JSON object with a text, or with an nbest list of them"
        ) from None
    return found
