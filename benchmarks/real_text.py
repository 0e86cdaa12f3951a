"""How real text comes through: BLEU, numbers, names, terms, and how confidence ranks lines."""

import logging
import re
import time
from collections import Counter
from pathlib import Path

import cyclopts
import numpy as np
import sacrebleu

import nc
from nc.corpus.formats import read_glossary
from nc.protection.inflection import Inflection
from nc.text.lines import read_aligned

FIRST_TRY, WARM_UP_LINES = "no second chances", 200


def numbers(text: str) -> Counter[str]:
    """Without their separators, which each language has its own of."""
    return Counter(re.sub(r"\D", "", one) for one in re.findall(r"\d+(?:[.,:]\d+)*", text))


def has_word(word: str, text: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text))


def shared_names(source: str, reference: str) -> set[str]:
    """The words with a capital that both have, but for the reference's first."""
    ours, theirs = (re.findall(r"[^\W\d_]+", text) for text in (source, reference))
    return {word for word in set(ours) & set(theirs[1:]) if word[0].isupper() and word[1:]}


def ranks(values: list[float]) -> np.ndarray:
    """Ties share their mean rank."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[places]


def main(
    *, source: Path, reference: Path, system: Path | None = None, glossary: Path | None = None
) -> None:
    logging.disable(logging.WARNING)
    loaded = nc.System.load(system, "cpu")
    sources, references = zip(*read_aligned([source, reference]), strict=True)
    terms = read_glossary(glossary, loaded.sides) if glossary else {}
    inflection = Inflection(loaded.languages[1])
    runs = {"--no-protect": {"protect": False}, FIRST_TRY: {}, "default": {}}
    runs |= {"--glossary": {"glossary": terms}} if terms else {}
    kept = [
        i
        for i, (text, wanted) in enumerate(zip(sources, references, strict=True))
        if numbers(text) and numbers(text) <= numbers(wanted)
    ]
    uses = [
        (i, terms[term]) for i, text in enumerate(sources) for term in terms if has_word(term, text)
    ]
    names = [
        (i, name)
        for i, pair in enumerate(zip(sources, references, strict=True))
        for name in shared_names(*pair)
    ]
    print("| | BLEU | chrF | numbers | names | terms | Spearman: confidence | score | seconds |")
    print("|---|---|---|---|---|---|---|---|---|")
    for name, options in runs.items():
        decoder = loaded.decoder(**options)
        if name == FIRST_TRY:
            decoder._second_chances = None
        decoder(sources[:WARM_UP_LINES])
        started = time.perf_counter()
        found = decoder(sources)
        seconds, texts = time.perf_counter() - started, [one.text for one in found]
        bleu = sacrebleu.corpus_bleu(texts, [references]).score
        intact = sum(numbers(sources[i]) <= numbers(texts[i]) for i in kept)
        named = sum(has_word(name, texts[i]) for i, name in names)
        used = sum(
            any(has_word(one.lower(), texts[i].lower()) for one in (term, *inflection.forms(term)))
            for i, term in uses
        )
        chrf = [
            sacrebleu.sentence_chrf(a, [b]).score for a, b in zip(texts, references, strict=True)
        ]
        confidence, score = (
            np.corrcoef(ranks(chrf), ranks([getattr(one, signal) for one in found]))[0, 1]
            for signal in ("confidence", "score")
        )
        print(
            f"| {name} | {bleu:.2f} | {sacrebleu.corpus_chrf(texts, [references]).score:.2f} "
            f"| {intact} of {len(kept)} | {named} of {len(names)} | {used} of {len(uses)} "
            f"| {confidence:.3f} | {score:.3f} | {seconds:.1f} |"
        )


if __name__ == "__main__":
    cyclopts.run(main)
