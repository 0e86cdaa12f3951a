"""How the cost on a CPU grows with sentence length and model size, on random weights."""

from functools import partial

import torch
from synthetic import MODES, best_time, fixed_lengths, random_sentences, random_system

#        preset, vocabulary, tokens a sentence, sentences
CASES = [
    ("small", 4000, 10, 200),
    ("small", 4000, 20, 100),
    ("small", 4000, 40, 50),
    ("small", 4000, 80, 24),
    ("tiny", 4000, 20, 400),
    ("medium", 8000, 20, 40),
    ("base", 32_000, 20, 12),
    ("big", 32_000, 20, 6),
]
# Dearer searches get fewer sentences, down to one for each of two cores.
FEWER = {"direct": 1, "default": 1, "rerank 50": 10, "exact": 100}

if __name__ == "__main__":
    print("| preset | vocabulary | tokens | direct, ms a sentence | default | rerank 50 | exact |")
    print("|---|---|---|---|---|---|---|")
    for preset, size, tokens, count in CASES:
        system = random_system(preset, size, torch.device("cpu"))
        seconds = {}
        with fixed_lengths():
            for mode, options in MODES.items():
                options = options | {"protect": False}
                if (mode, preset) == ("exact", "big"):  # too slow to wait for
                    continue
                lines = random_sentences(max(2, count // FEWER[mode]), tokens)
                translate = partial(system.translate, lines, **options)
                system.translate(lines[:2], **options)  # so that compiling is left out
                seconds[mode] = best_time(translate, 2 if mode == "direct" else 1) / len(lines)
        direct = seconds.pop("direct")
        ratios = " | ".join(f"{time / direct:.1f}×" for time in seconds.values())
        print(f"| {preset} | {size:,} | {tokens} | {1000 * direct:.1f} | {ratios} |", flush=True)
