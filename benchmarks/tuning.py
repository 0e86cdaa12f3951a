"""The time that tuning takes, as a multiple of one default decode of its validation set."""

import time
from pathlib import Path

import cyclopts

import nc
from nc.evaluation.metrics import Metric
from nc.evaluation.tuning import tune_decoding
from nc.text.lines import read_aligned


def main(*, source: Path, reference: Path, system: Path | None = None) -> None:
    loaded = nc.System.load(system, "cpu")
    sources, references = zip(*read_aligned([source, reference]), strict=True)
    started = time.perf_counter()
    loaded.translate(sources)
    decoding = time.perf_counter() - started
    tune_decoding(loaded, sources, Metric("bleu", [references], loaded.config.target_language))
    tuning = time.perf_counter() - started - decoding
    print(f"decoding {decoding:.1f} s, tuning {tuning:.1f} s: {tuning / decoding:.1f} times")


if __name__ == "__main__":
    cyclopts.run(main)
