"""How translations are written, and the loop that the streaming verbs share."""

import dataclasses
import json
import logging
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal, TypeVar

import torch
from tqdm import tqdm

from nc.backends import ranks
from nc.corpus.formats import refuse_overwriting
from nc.interop.nbest import moses_lines
from nc.selection.choice import Translation
from nc.storage.journal import journal
from nc.text.lines import STANDARD_STREAM, is_replaceable, on_one_line, open_output

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")
Format = Literal["text", "jsonl", "moses"]


def stream(
    render: Callable[[Sequence[tuple[int, Item]]], list[Result]],
    chunks: Iterable[Sequence[tuple[int, Item]]],
    output: Path,
    inputs: Iterable[Path],
    as_line: Callable[[Result], str] = str,
    job: str | None = None,
    counts: Counter[str] | None = None,
) -> None:
    """Write what `render` makes of each numbered item, in order, whichever rank renders it.

    With a `job` that names all that the output depends on, a file goes on where it was stopped,
    and so do the `counts` that `as_line` keeps.
    """
    refuse_overwriting(output, inputs)
    counts = Counter() if counts is None else counts
    with ranks.connected(torch.device("cpu")), ExitStack() as stack:
        if ranks.rank() != 0:
            deque(ranks.sharded(render, ()), maxlen=0)
            return
        # The journal has to outlast the output's renaming.
        kept = stack.enter_context(journal(output, job)) if job and is_replaceable(output) else None
        file = stack.enter_context(open_output(output))
        counts.update(kept.counts if kept else {})
        if done := counts["lines"]:
            log.info("going on after line %d", done)
        is_quiet = None if output != STANDARD_STREAM else True
        progress = stack.enter_context(
            tqdm(initial=done, unit=" lines", disable=is_quiet, leave=False)
        )
        remaining = ([one for one in chunk if one[0] >= done] for chunk in chunks)
        for rendered in ranks.sharded(render, filter(None, remaining)):
            lines = list(map(as_line, rendered))
            counts["lines"] += len(lines)
            if kept:
                kept.append(lines, dict(counts))
            else:
                file.writelines(f"{line}\n" for line in lines)
                file.flush()
            progress.update(len(lines))
        if kept:
            kept.copy_to(file)
            file.flush()


def formatted(number: int, translation: Translation, format: Format) -> str:
    if format == "jsonl":
        return json.dumps(_as_json(translation), ensure_ascii=False)
    if format == "moses":
        return "\n".join(moses_lines(number, translation))
    return "\n".join(_explained(translation)) if translation.explanation else translation.text


def _as_json(translation: Translation) -> dict[str, Any]:
    record: dict[str, Any] = {
        k: getattr(translation, k) for k in ("text", "score", "confidence", "log_probs")
    }
    if translation.index is not None:
        record["index"] = translation.index
    if translation.match:
        record["match"] = dataclasses.asdict(translation.match)
    if translation.nbest:
        record["nbest"] = list(map(_as_json, translation.nbest))
    if translation.explanation:
        record["explanation"] = dataclasses.asdict(translation.explanation)
    return record


def _explained(translation: Translation) -> Iterator[str]:
    explanation = translation.explanation
    assert explanation
    yield translation.text
    if match := translation.match:
        yield on_one_line(
            f"    the memory has, at {match.similarity:.0%}: {match.source} → {match.target}"
        )
    if not any(explanation.shares.values()):  # no model saw the line
        yield ""
        return
    rows = [("chosen", explanation.shares, "")]
    if explanation.direct_choice != translation.text:
        rows.append(("plain beam", explanation.direct_choice_shares, explanation.direct_choice))
    yield " " * 14 + "".join(f"{name:>9}" for name in ("score", *explanation.shares))
    for label, shares, text in rows:
        figures = [sum(shares.values()), *(shares[name] for name in explanation.shares)]
        yield f"    {label:<10}{''.join(f'{one:9.3f}' for one in figures)}  {text}".rstrip()
    if rows[1:]:
        yield f"    plain beam lost because {explanation.direct_choice_lost_because}"
    else:
        yield "    plain beam gives the same"
    yield from (f"    a second try won: {way}" for way in explanation.second_tries)
    if explanation.unaccounted:
        words = ", ".join(f"{word} ({log_prob:.1f})" for word, log_prob in explanation.unaccounted)
        yield f"    unaccounted for: {words}"
    yield ""
