"""Time each mode on a CPU, as ratios to our own beam search and to the peers, in one run."""

import json
import logging
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import cyclopts
import numpy as np
from matplotlib.figure import Figure
from synthetic import german

import nc
from nc.evaluation.metrics import Metric
from nc.text.lines import read_lines

BATCH_SIZES = {"beam": (32, 64, 128), "online": (4, 8, 16)}
EXACT, FAIRSEQ, CTRANSLATE2 = "--exact", "fairseq online", "CTranslate2 beam 5"
FAIRSEQ_BEAM, FAIRSEQ_FAST = "fairseq beam 5", "fairseq online, fast"
OURS = {
    "--mode direct": {"mode": "direct"},
    "default": {},
    "--beam 10": {"beam": 10},
    "rerank 5": {"mode": "rerank", "list_size": 5},
    "rerank 50": {"mode": "rerank"},
    # With these weights given to fairseq too, the two are the same search.
    EXACT: {"exact": True, "channel_weight": 0.3, "lm_weight": 0.5, "lenpen": 0.2},
}


@dataclass
class Contestant:
    translate: Callable[[list[str]], tuple[float, list[str], list[float]]]
    is_slow: bool  # timed on a sample
    seconds: float = float("inf")  # a sentence, in the best round
    texts: list[str] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)


def ours(system: nc.System, options: dict) -> Contestant:
    def translate(lines: list[str]) -> tuple[float, list[str], list[float]]:
        started = time.perf_counter()
        found = system.translate(lines, **options)
        return time.perf_counter() - started, [b.text for b in found], [b.score for b in found]

    return Contestant(translate, is_slow=options in (OURS[EXACT], OURS["rerank 50"]))


def peer(command: str, kind: str, sample: list[str]) -> Contestant:
    """`command` reads lines and writes their translations.

    Its last line on stderr is JSON with the "seconds" that it took after start-up. If it has
    `{batch}` in it, the fastest of a few batch sizes is used.
    """

    def run(batch: int, lines: list[str]) -> tuple[float, list[str], list[float]]:
        arguments = shlex.split(command.replace("{batch}", str(batch)))
        text = "".join(f"{line}\n" for line in lines)
        done = subprocess.run(arguments, input=text, capture_output=True, encoding="utf-8")
        if done.returncode:
            sys.exit(f"{command} failed: {done.stderr[-500:]}")
        return json.loads(done.stderr.splitlines()[-1])["seconds"], done.stdout.splitlines(), []

    sizes = BATCH_SIZES[kind]
    best = min(sizes, key=lambda size: run(size, sample)[0]) if "{batch}" in command else 0
    if best:
        print(f"batch size {best}: {command}", file=sys.stderr)
    return Contestant(lambda lines: run(best, lines), is_slow=kind == "online")


def race(
    contestants: dict[str, Contestant], lines: list[str], sample: list[str], rounds: int
) -> None:
    """Taking turns, so that a change in the machine's speed meets all alike."""
    for number in range(rounds):
        for name, one in contestants.items():
            given = sample if one.is_slow else lines
            seconds, one.texts, one.scores = one.translate(given)
            one.seconds = min(one.seconds, seconds / len(given))
            print(f"round {number + 1}, {name}: {len(given) / seconds:.1f}/s", file=sys.stderr)


def print_ratios(results: dict[str, Contestant]) -> None:
    print("| ours | against | times its speed |\n|---|---|---|")
    for mode, other in [
        ("--mode direct", CTRANSLATE2),
        ("default", CTRANSLATE2),
        ("--mode direct", FAIRSEQ_BEAM),
        ("default", FAIRSEQ_FAST),
        (EXACT, FAIRSEQ),
        ("default", "--mode direct"),
    ]:
        if other in results:
            print(f"| {mode} | {other} | {results[other].seconds / results[mode].seconds:.2f} |")


def print_latency(system: nc.System, lines: list[str]) -> None:
    milliseconds = []
    for line in lines:
        started = time.perf_counter()
        system.translate([line])
        milliseconds.append(1000 * (time.perf_counter() - started))
    median, slow = np.percentile(milliseconds, [50, 90])
    print(f"\nOne sentence at a time: median {median:.0f} ms, 90th percentile {slow:.0f} ms")


def draw(points: dict[str, tuple[float, float]], path: Path) -> None:
    figure = Figure((7, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="milliseconds a sentence", ylabel="BLEU", xscale="log")
    for label, colour, is_ours in (
        ("noisy-channel", "tab:blue", True),
        ("peers", "tab:orange", False),
    ):
        group = {name: point for name, point in points.items() if (name in OURS) == is_ours}
        if group:
            axes.scatter(*zip(*group.values(), strict=True), color=colour, label=label)
    for name, point in points.items():
        offset = (0, 6) if name in OURS else (0, -13)
        axes.annotate(name, point, offset, textcoords="offset points", ha="center", fontsize=8)
    axes.margins(0.13)
    axes.grid(alpha=0.25)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=130)


def main(
    *,
    system: Path | None = None,
    source: Path | None = None,
    reference: Path | None = None,
    ctranslate2: str | None = None,
    fairseq: str | None = None,
    fairseq_beam: str | None = None,
    fairseq_fast: str | None = None,
    rounds: int = 3,
    sample: int = 50,
    plot: Path | None = None,
) -> None:
    """Peers are commands that decode with the same weights: docs/performance.md has the contract.

    Parameters
    ----------
    reference
        Also measure BLEU. The slow searches then translate all of the source once more.
    sample
        The sentences that the slow searches are timed on.
    """
    logging.disable(logging.WARNING)
    loaded = nc.System.load(system, "cpu")
    lines = list(read_lines(source)) if source else german()[::7]
    few = lines[:: max(1, len(lines) // sample)][:sample]
    contestants = {name: ours(loaded, options) for name, options in OURS.items()}
    for name, command, kind in [
        (CTRANSLATE2, ctranslate2, "beam"),
        (FAIRSEQ_BEAM, fairseq_beam, "beam"),
        (FAIRSEQ_FAST, fairseq_fast, "online"),
        (FAIRSEQ, fairseq, "online"),
    ]:
        if command:
            contestants[name] = peer(command, kind, lines[:1000] if kind == "beam" else few[:16])
    race(contestants, lines, few, rounds)
    print_ratios(contestants)
    print_latency(loaded, lines[:200])

    metric = reference and Metric("bleu", [list(read_lines(reference))], "")
    points = {}
    print("\n| search | sentences/s | BLEU | mean score |\n|---|---|---|---|")
    for name, one in contestants.items():
        if metric and one.is_slow and name != FAIRSEQ:
            _, one.texts, one.scores = one.translate(lines)
        # fairseq's online search would take many minutes, and it is the same search as ours.
        texts = contestants[EXACT].texts if name == FAIRSEQ else one.texts
        bleu = metric.of_texts(texts) if metric else float("nan")
        points[name] = 1000 * one.seconds, bleu
        is_comparable = len(one.scores) == len(lines) and name not in ("--mode direct", EXACT)
        score = f"{sum(one.scores) / len(lines):.4f}" if is_comparable else ""
        shown = f"{bleu:.2f}" if metric and name != FAIRSEQ else ""
        print(f"| {name} | {1 / one.seconds:.1f} | {shown} | {score} |", flush=True)
    if plot:
        draw(points, plot)


if __name__ == "__main__":
    try:
        cyclopts.run(main)
    except (nc.Error, OSError) as error:
        sys.exit(str(error))
