"""How well `decode --explain` finds dropped content: delete a word from each reference."""

import math
import random
import re
from pathlib import Path

import cyclopts
import torch

import nc
from nc.selection.explain import UNACCOUNTED_BELOW, word_log_probs
from nc.text.lines import clean, read_aligned
from nc.text.sentences import Pairs


def aligned_words(system: nc.System, source: str, target: str) -> list[tuple[int, int]]:
    """Places of long words that the lexicon says translate each other. No channel is involved."""
    model = system.models.direct[0]
    firsts = [ids[0] for ids in model.source.encode(source.split())]
    links = []
    for place, word in enumerate(target.split()):
        [[token, *_]] = model.target.encode([word])
        likeliest, probability = model.lexicon.ids[token, 0].item(), model.lexicon.probs[token, 0]
        if re.fullmatch(r"\w{4,}", word) and probability > 0.3 and firsts.count(likeliest) == 1:
            links.append((firsts.index(likeliest), place))
    return links


@torch.inference_mode()
def main(*, source: Path, reference: Path, system: Path | None = None) -> None:
    loaded, generator = nc.System.load(system, "cpu"), random.Random(0)
    sources, whole, damaged, dropped = [], [], [], []
    for row in read_aligned([source, reference]):
        text, translation = map(clean, row)
        if links := aligned_words(loaded, text, translation):
            source_place, place = generator.choice(links)
            words = translation.split()
            sources.append(text)
            whole.append(translation)
            damaged.append(" ".join(words[:place] + words[place + 1 :]))
            dropped.append(source_place)
    channel, backend = loaded.models.others["channel"], loaded.models.backend
    before, after = (
        [
            [log_prob for _, log_prob in words]
            for words in word_log_probs(channel, Pairs.of(sources, targets), backend, math.inf)
        ]
        for targets in (whole, damaged)
    )
    of_dropped = [words[place] for words, place in zip(after, dropped, strict=True)]
    least = sum(own == min(words) for own, words in zip(of_dropped, after, strict=True))
    chance = sum(1 / len(words) for words in after)
    print(
        f"{len(dropped)} deletions; the source word is the least likely of its sentence in ", end=""
    )
    print(f"{least / len(dropped):.0%} (by chance {chance / len(dropped):.0%})")
    print("| threshold | deletions flagged | words of whole references flagged |\n|---|---|---|")
    intact = [log_prob for words in before for log_prob in words]
    for threshold in sorted({-3.0, -4.0, -5.0, -6.0, -7.0, UNACCOUNTED_BELOW}):
        found, false = (sum(x < threshold for x in xs) / len(xs) for xs in (of_dropped, intact))
        print(f"| {threshold} | {found:.0%} | {false:.1%} |")


if __name__ == "__main__":
    cyclopts.run(main)
