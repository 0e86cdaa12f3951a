"""An evaluation as text for a terminal, and as one self-contained web page."""

import difflib
import re
from collections.abc import Sequence

import jinja2
from markupsafe import Markup

from nc.evaluation import plots
from nc.evaluation.tables import ORACLE, Evaluation, Row, Table
from nc.text.lines import clean

_MOST_CHANGES = 500
UNTUNED_NOTE = "† untuned: run `noisy-channel tune`, or give --valid-source and --valid-reference"
_TERMS = {
    "DIR": "the direct model, which translates. Alone, it is plain beam search",
    "CH": "the channel model, which checks that a translation accounts for its source",
    "LM": "the language model, which judges how fluent a translation is",
    "RL": "a direct model that writes from right to left",
    "ENS": "several direct models together",
    "lenpen": "the length penalty: a higher one favours longer translations",
    "unnormalised": "scores are not divided by the lengths of the source and the translation",
    ORACLE: "the choice of one who sees the reference",
}


def cells(row: Row, baseline: Row) -> list[str]:
    """The columns of `HEADINGS`."""
    shown = {name: w for name, w in row.weights.items() if (name, w) != ("direct", 1)}
    return [
        clean(row.name) + ("" if row.tuned else " †"),
        f"{row.bleu:.2f}",
        "" if row is baseline else f"{row.bleu - baseline.bleu:+.2f}",
        "" if row.p_value is None else f"{row.p_value:.3f}",
        f"{row.chrf:.2f}",
        "" if row.seconds is None else f"{row.seconds:.1f}",
        clean(", ".join(f"{name} {weight:g}" for name, weight in shown.items())),
    ]


HEADINGS = ["", "BLEU", "gain", "p", "chrF", "seconds", "weights"]


def as_text(evaluation: Evaluation) -> str:
    lines = []
    for table in evaluation.tables:
        rows = [HEADINGS, *(cells(row, table.rows[0]) for row in table.rows)]
        width = max(len(row[0]) for row in rows)
        lines.append(table.title)
        for name, *figures, weights in rows:
            lines.append(
                f"{name:<{width}}{''.join(f'{one:>9}' for one in figures)}  {weights}".rstrip()
            )
        lines.append("")
    return "\n".join(lines + _notes(evaluation))


def as_html(evaluation: Evaluation, sources: Sequence[str], references: Sequence[str]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nc.evaluation", "."), autoescape=True, trim_blocks=True
    )
    baseline, (table, best) = evaluation.tables[0].rows[0], _best(evaluation)
    sentences = zip(sources, references, baseline.translations, best.translations, strict=True)
    changes = [
        (number, clean(source), clean(reference), *_marked(before, after))
        for number, (source, reference, before, after) in enumerate(sentences, 1)
        if before != after
    ]
    rows = [row for one in evaluation.tables for row in one.rows]
    used = {word for row in rows for word in (*re.findall(r"\w+", row.name), *row.weights)}
    return environment.get_template("report.html").render(
        evaluation=evaluation,
        headings=HEADINGS,
        cells=cells,
        notes=_notes(evaluation),
        figures=[(caption, Markup(svg)) for caption, svg in plots.figures(evaluation)],
        baseline=baseline,
        best=best,
        best_table=table,
        terms={term: meaning for term, meaning in _TERMS.items() if term in used},
        changed=len(changes),
        changes=changes[:_MOST_CHANGES],
    )


def _notes(evaluation: Evaluation) -> list[str]:
    notes = [f"{metric}: {signature}" for metric, signature in evaluation.signatures.items()]
    notes.append("gain: BLEU over the first row of the same table")
    notes.append("p: paired bootstrap on BLEU against the table's first row, 1,000 resamples")
    is_tuned = all(row.tuned for table in evaluation.tables for row in table.rows)
    return notes if is_tuned else [*notes, UNTUNED_NOTE]


def _best(evaluation: Evaluation) -> tuple[Table, Row]:
    """The highest BLEU of any row but the first, and its table. An oracle is no contestant."""
    first, *others = (
        (table, row)
        for table in evaluation.tables
        for row in table.rows
        if row.translations and row.name != ORACLE
    )
    return max(others, key=lambda one: one[1].bleu, default=first)


def _marked(before: str, after: str) -> tuple[list[tuple[str, bool]], ...]:
    """Each text in stretches, with whether the other text lacks the stretch."""
    old, new = before.split(), after.split()
    steps = difflib.SequenceMatcher(a=old, b=new, autojunk=False).get_opcodes()
    return (
        [(" ".join(old[i:j]), kind != "equal") for kind, i, j, _, _ in steps if j > i],
        [(" ".join(new[i:j]), kind != "equal") for kind, _, _, i, j in steps if j > i],
    )
