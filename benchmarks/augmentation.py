"""What each kind of augmentation gives: a direct model goes on training briefly with that alone."""

import logging
import random
import tempfile
from pathlib import Path

import cyclopts
import numpy as np
import sacrebleu

import nc
from nc.backends import choose_backend
from nc.corpus.mixture import Weighted
from nc.corpus.prepared import Corpus
from nc.system.config import SystemConfig
from nc.training.augmenting import RATES, Side
from nc.training.dictionary import Dictionary
from nc.training.modifiers import Modifiers
from nc.training.recipe import Training
from nc.training.run import Run

KINDS = [kind for kind in RATES if kind not in ("all_caps", "lower_case")]
SHARE, PROBES = 0.3, 300


def main(*, start: Path, corpus: Path, source: Path, reference: Path, steps: int = 200) -> None:
    """`start` is a model file, and `corpus` has its vocabularies. `source` is other, real text."""
    logging.disable(logging.WARNING)
    prepared = Corpus(corpus)

    def texts(split: str) -> list[list[str]]:
        sides = [
            Side(prepared.vocabulary(n), prepared.sentences(split, n)) for n in ("source", "target")
        ]
        return [side.texts(np.arange(len(sides[0].sentences))) for side in sides]

    valid = list(zip(*texts("valid"), strict=True))
    real = list(
        zip(*(one.read_text("utf-8").splitlines() for one in (source, reference)), strict=True)
    )
    modifiers = Modifiers(Dictionary(*texts("train")), random.Random(0))
    probes = {kind: list(getattr(modifiers, kind)(valid[:PROBES])) for kind in KINDS}

    def measured(
        system: nc.System, pairs: list, metric=sacrebleu.corpus_bleu, protect=False
    ) -> str:
        sources, references = zip(*pairs, strict=True)
        found = system.translate(sources, mode="direct", protect=protect)
        return f"{metric([one.text for one in found], [references]).score:.1f}"

    print("| kind | chrF on its pairs, without | with | bundled | validation BLEU | real text |")
    without, bundled = {}, nc.System.load()
    for kind in [None, *KINDS]:
        rates = {one: SHARE * (one == kind) for one in RATES}
        settings = {"batch_tokens": 1500, "accumulate": 3, "learning_rate": 1e-3, "warmup": 20}
        settings |= {"steps": steps, "validate_every": steps, "augment": rates}
        with tempfile.TemporaryDirectory() as folder:
            run = Run(Path(folder) / "direct", Training.parse(settings), [Weighted(corpus)], start)
            run.train(choose_backend("cpu"))
            languages = prepared.summary.model_dump(include={"source_language", "target_language"})
            system = nc.System.load(SystemConfig(**languages).with_model("direct", str(run.result)))
        own = {
            k: measured(system, probes[k], sacrebleu.corpus_chrf)
            for k in ([kind] if kind else KINDS)
        }
        without = without or own
        cells = (
            without.get(kind, ""),
            own.get(kind, ""),
            measured(bundled, probes[kind], sacrebleu.corpus_chrf) if kind else "",
            measured(system, valid),
            measured(system, real, protect=True),
        )
        print(f"| {kind or 'none'} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
