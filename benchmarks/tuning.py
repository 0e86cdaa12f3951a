"""Time the trials of tuning on cached lists, whose scores are random: they cost the same."""

import random
import time

import cyclopts

from nc.evaluation.metrics import Metric
from nc.evaluation.pool import Pool
from nc.search.hypothesis import Hypothesis, Pair, Segment, Translation

MODELS = ("direct", "channel", "lm", "r2l")


def main(*, sentences: int = 1000, nbest: int = 50, trials: int = 1000) -> None:
    generator = random.Random(0)

    def sentence() -> str:
        return " ".join(generator.choices("abcdefghij", k=generator.randint(8, 20)))

    def candidate() -> Translation:
        text, log_probs = sentence(), {name: -30 * generator.random() for name in MODELS}
        part = Hypothesis(Pair(Segment(""), Segment(text)), 15, len(text.split()), log_probs)
        return Translation(text, 0.0, log_probs, parts=[part])

    lists = [[candidate() for _ in range(nbest)] for _ in range(sentences)]
    metric = Metric("bleu", [[sentence() for _ in lists]], "en")
    started = time.perf_counter()
    pool = Pool(lists, metric)
    cached = time.perf_counter()
    pool.search({"direct": 1.0}, dict.fromkeys([*MODELS[1:], "lenpen"], (0.0, 2.0)), trials)
    print(f"BLEU statistics, once: {cached - started:.1f} s")
    print(f"{trials:,} trials: {time.perf_counter() - cached:.1f} s")


if __name__ == "__main__":
    cyclopts.run(main)
