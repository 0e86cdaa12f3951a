"""Time each search on a CPU, as ratios to the peers, in one run."""

import logging
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from pathlib import Path

import cyclopts
import torch
from matplotlib.figure import Figure
from peers import CTranslate2, run_command
from synthetic import fixed_lengths, german, random_sentences, random_system

import nc
from nc.evaluation.metrics import Metric
from nc.text.lines import read_lines

BATCH_SIZES = {"beam": (32, 64, 128, 256), "online": (4, 8, 16), "base": (8, 16, 32)}
ALONE, BASE_SENTENCES, BASE_TOKENS, BASE_PIECES = 100, 64, 20, 58_000
# With these weights given to fairseq too, its online search is our exact one.
PAPER = {"exact": True, "channel_weight": 0.3, "lm_weight": 0.5, "lenpen": 0.2}
OURS = {
    "greedy": ("float32", {"mode": "direct", "beam": 1}),
    "direct": ("float32", {"mode": "direct"}),
    "direct, int8": ("int8", {"mode": "direct"}),
    "default": ("float32", {}),
    "default, int8": ("int8", {}),
    "beam 12": ("float32", {"beam": 12}),
    "beam 20": ("float32", {"beam": 20}),
    "rerank 50": ("float32", {"mode": "rerank"}),
    "exact": ("float32", PAPER),
}
RATIOS = [
    ("student", "CTranslate2"),
    ("student", "CTranslate2, int8"),
    ("student", "CTranslate2, greedy"),
    ("student", "CTranslate2, greedy, int8"),
    ("student, alone", "CTranslate2, alone"),
    ("greedy", "CTranslate2, greedy"),
    ("default", "CTranslate2"),
    ("default, int8", "CTranslate2"),
    ("direct", "CTranslate2"),
    ("direct, int8", "CTranslate2, int8"),
    ("base size, int8", "CTranslate2, base size, int8"),
    ("direct, alone", "CTranslate2, alone"),
    ("default, alone", "CTranslate2, alone"),
    ("score", "CTranslate2, score"),
    ("default", "CTranslate2's command"),
    ("direct", "CTranslate2's command"),
    ("direct", "fairseq"),
    ("default", "fairseq online, fast"),
    ("exact", "fairseq online"),
    ("default", "earlier"),
    ("beam 12", "earlier"),
    ("beam 20", "earlier"),
]

Timed = Callable[[list[str]], tuple[float, list]]  # gives its seconds and its results


@dataclass
class Contestant:
    run: Timed
    lines: list[str]
    has_bleu: bool = True
    seconds: list[float] = field(default_factory=list)  # a sentence, in each round
    results: list = field(default_factory=list)


def timed(work: Callable[..., list], *arguments: object) -> tuple[float, list]:
    started = time.perf_counter()
    results = work(*arguments)
    return time.perf_counter() - started, results


def at_best_batch(run: Callable, kind: str, sample: list[str]) -> Timed:
    """`run` takes a batch size and lines."""
    return partial(run, min(BATCH_SIZES[kind], key=lambda size: run(size, sample)[0]))


def alone(translate: Callable[[list[str]], list], lines: list[str]) -> Contestant:
    def one_by_one(given: list[str]) -> list:
        return [translate([line]) for line in given]

    return Contestant(partial(timed, one_by_one), lines[:ALONE], has_bleu=False)


def texts(system: nc.System, options: dict, lines: list[str], context=nullcontext) -> list[str]:
    with context():
        return [one.text for one in system.translate(lines, **options)]


def on_the_system(folder: Path | None, lines: list[str], few: list[str]) -> dict[str, Contestant]:
    systems = {name: nc.System.load(folder, "cpu", precision=name) for name in ("float32", "int8")}
    system, threads, found = systems["float32"], torch.get_num_threads(), {}
    for name, (precision, options) in OURS.items():
        translate = partial(texts, systems[precision], options)
        is_slow = options.get("exact") or options.get("mode") == "rerank"
        if not few and (is_slow or options.get("beam", 0) > 1):
            continue
        given = few if is_slow else lines
        found[name] = Contestant(partial(timed, translate), given, has_bleu=name != "exact")
        translate(found[name].lines)  # so that compiling is left out
        if name in ("direct", "default"):
            found[f"{name}, alone"] = alone(translate, lines)
    engines = {}
    for precision, (search, beams) in product(systems, [(", greedy", 1), ("", 5)]):
        engines[precision] = CTranslate2(
            system.models.direct[0], precision, threads, beam_size=beams
        )
        run = at_best_batch(partial(timed, engines[precision].translate), "beam", lines[:1000])
        found[f"CTranslate2{search}{', int8' * (precision == 'int8')}"] = Contestant(run, lines)
    found["CTranslate2, alone"] = alone(partial(engines["float32"].translate, 1), lines)

    targets = texts(system, {"mode": "direct"}, lines)
    ours = partial(system.score_tokens, targets=targets, models="DIR")
    theirs = partial(timed, partial(engines["float32"].score, targets=targets))
    found["score"] = Contestant(partial(timed, ours), lines, False)
    found["CTranslate2, score"] = Contestant(at_best_batch(theirs, "beam", lines), lines, False)
    return found


def of_the_student(folder: Path, lines: list[str]) -> dict[str, Contestant]:
    translate = partial(texts, nc.System.load(folder, "cpu"), {})
    translate(lines)
    return {
        "student": Contestant(partial(timed, translate), lines),
        "student, alone": alone(translate, lines),
    }


def at_base_size() -> dict[str, Contestant]:
    """OPUS-MT's size, with random weights, and output as long as the source."""
    system = random_system("base", BASE_PIECES, torch.device("cpu"), "int8", roles=())
    lines = random_sentences(BASE_SENTENCES, BASE_TOKENS)
    ours = partial(texts, system, {"mode": "direct", "protect": False}, context=fixed_lengths)
    ours(lines[:2])
    lengths = {"min_decoding_length": BASE_TOKENS, "max_decoding_length": BASE_TOKENS}
    engine = CTranslate2(system.models.direct[0], "int8", torch.get_num_threads(), **lengths)
    theirs = at_best_batch(partial(timed, engine.translate), "base", lines)
    return {
        "base size, int8": Contestant(partial(timed, ours), lines, False),
        "CTranslate2, base size, int8": Contestant(theirs, lines, False),
    }


def race(contestants: dict[str, Contestant], rounds: int) -> None:
    """Rivals take turns, so that a change in the machine's speed meets them alike."""
    order = [name for pair in RATIOS for name in pair if name in contestants]
    for number in range(rounds):
        for name in dict.fromkeys([*order, *contestants]):
            one = contestants[name]
            seconds, one.results = one.run(one.lines)
            one.seconds.append(seconds / len(one.lines))
            print(f"round {number + 1}, {name}: {1 / one.seconds[-1]:.1f}/s", file=sys.stderr)


def print_ratios(results: dict[str, Contestant]) -> None:
    print("| ours | against | times its speed | in single rounds |\n|---|---|---|---|")
    for names in RATIOS:
        if results.keys() >= set(names):
            ours, theirs = (results[name].seconds for name in names)
            each = [b / a for a, b in zip(ours, theirs, strict=True)]
            spread = f"{min(each):.2f} to {max(each):.2f}"
            print(f"| {' | '.join(names)} | {min(theirs) / min(ours):.2f} | {spread} |")


def _is_ours(name: str) -> bool:
    return name in (*OURS, "student")


def draw(points: dict[str, tuple[float, float]], path: Path) -> None:
    figure = Figure((7, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="milliseconds a sentence", ylabel="BLEU", xscale="log")
    for label, colour, is_ours in (
        ("noisy-channel", "tab:blue", True),
        ("peers", "tab:orange", False),
    ):
        group = {name: point for name, point in points.items() if is_ours == _is_ours(name)}
        if group:
            axes.scatter(*zip(*group.values(), strict=True), color=colour, label=label)
    for name, point in points.items():
        is_int8 = name.endswith("int8")  # it lies close to its float32 twin
        offset = (0, (6 if _is_ours(name) else -12) * (2.2 if is_int8 else 1))
        axes.annotate(name, point, offset, textcoords="offset points", ha="center", fontsize=8)
    axes.margins(0.13)
    axes.grid(alpha=0.25)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=130)


def main(
    *,
    system: Path | None = None,
    student: Path | None = None,
    source: Path | None = None,
    reference: Path | None = None,
    ctranslate2: str | None = None,
    fairseq: str | None = None,
    fairseq_beam: str | None = None,
    fairseq_fast: str | None = None,
    earlier: str | None = None,
    base_size: bool = True,
    slow: bool = True,
    rounds: int = 3,
    sample: int = 50,
    plot: Path | None = None,
) -> None:
    """Other peers are commands that decode with the same weights: see docs/performance.md.

    Parameters
    ----------
    student
        What `distill` made of the system.
    reference
        Also measure BLEU. Reranking then translates all of the source once more.
    earlier
        A command that runs another release of ours.
    slow
        Also time the searches that are slower than the default.
    sample
        The sentences that the slow searches are timed on.
    """
    logging.disable(logging.WARNING)
    lines = list(read_lines(source)) if source else german()[::7]
    few = lines[:: max(1, len(lines) // sample)][:sample]
    contestants = on_the_system(system, lines, few * slow) | (at_base_size() if base_size else {})
    contestants |= of_the_student(student, lines) if student else {}
    for name, command, kind in [
        ("CTranslate2's command", ctranslate2, "beam"),
        ("earlier", earlier, "beam"),
        ("fairseq", fairseq_beam, "beam"),
        ("fairseq online, fast", fairseq_fast, "online"),
        ("fairseq online", fairseq, "online"),
    ]:
        if command:
            run, given = partial(run_command, command), lines if kind == "beam" else few
            trial = given[: 1000 if kind == "beam" else 16]
            run = at_best_batch(run, kind, trial) if "{batch}" in command else partial(run, 0)
            contestants[name] = Contestant(run, given, has_bleu=kind == "beam")
    race(contestants, rounds)
    print_ratios(contestants)

    metric = reference and Metric("bleu", [list(read_lines(reference))], "")
    points = {}
    print("\n| search | sentences/s | BLEU |\n|---|---|---|")
    for name, one in contestants.items():
        shown = ""
        if metric and one.has_bleu:
            bleu = metric.of_texts(one.results if one.lines is lines else one.run(lines)[1])
            points[name], shown = (1000 * min(one.seconds), bleu), f"{bleu:.2f}"
        print(f"| {name} | {1 / min(one.seconds):.1f} | {shown} |", flush=True)
    if plot:
        points.pop("earlier", None)  # it would hide the default
        draw(points, plot)


if __name__ == "__main__":
    try:
        cyclopts.run(main)
    except (nc.Error, OSError) as error:
        sys.exit(str(error))
