"""Measure `--memory`: what it gains, how often it invents, and what a very large one costs."""

import logging
import random
import resource
import tempfile
import time
from pathlib import Path
from xml.sax.saxutils import escape

import cyclopts

import nc
from nc.corpus.formats import read_units
from nc.evaluation.metrics import Metric
from nc.memory.lexicon import words_of
from nc.text.lines import read_lines

app = cyclopts.App()
logging.disable(logging.WARNING)


@app.command
def quality(*, memory: Path, source: Path, reference: Path, system: Path | None = None) -> None:
    """A word counts as carried over if the match has it, and neither reference nor source does."""
    loaded = nc.System.load(system, "cpu")
    lines, references = list(read_lines(source)), list(read_lines(reference))
    units = dict(read_units(memory, loaded.sides))
    print(f"{sum(line in units for line in lines)} of {len(lines)} lines are in the memory")
    bleu = Metric("bleu", [references], loaded.config.target_language)
    alone, guided = (loaded.translate(lines, memory=one) for one in (None, memory))
    for name, found in (("without", alone), ("with", guided)):
        print(f"BLEU {name} it: {bleu.of_texts([one.text for one in found]):.2f}")

    def words(text: str) -> set[str]:
        return {word for word in words_of(text.lower()) if word.isalpha()}

    near = whole = carried = 0
    for line, right, own, one in zip(lines, references, alone, guided, strict=True):
        if one.match and words(one.match.source) - words(line):
            foreign = words(one.match.target) - words(f"{line} {right} {own.text}")
            near += 1
            carried += bool(foreign & words(one.text))
            whole += bool(foreign) and words(one.text) == words(one.match.target)
    print(f"{near} lines have a match with other words: {carried} take one, {whole} all of them")
    stored = zip(loaded.translate(list(units), memory=memory), units.values(), strict=True)
    print(
        f"{sum(one.text == text for one, text in stored)} of {len(units)} units come back exactly"
    )


@app.command
def size(*, sources: Path, targets: Path, test: Path, units: int = 1_000_000) -> None:
    """The memory is the pairs, and then random pairs of them joined, as TMX."""
    pairs = list(zip(read_lines(sources), read_lines(targets), strict=True))
    loaded, lines, generator = (
        nc.System.load(device="cpu"),
        list(read_lines(test)),
        random.Random(0),
    )
    languages = [side.language for side in loaded.sides]
    with tempfile.TemporaryDirectory() as folder:
        with (file := Path(folder, "large.tmx")).open("w", encoding="utf-8") as out:
            out.write("<tmx><body>")
            for number in range(units):
                own = pairs[number : number + 1] or generator.sample(pairs, 2)
                texts = zip(languages, map(" ".join, zip(*own, strict=True)), strict=True)
                sides = (f'<tuv xml:lang="{k}"><seg>{escape(v)}</seg></tuv>' for k, v in texts)
                out.write(f"<tu>{''.join(sides)}</tu>\n")
            out.write("</body></tmx>")
        started = time.perf_counter()
        memory = loaded.memory(file)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        print(f"loaded in {time.perf_counter() - started:.0f} s, and the process took {peak} MB")
    matches = [bool(one.match) for one in loaded.translate(lines, memory=memory)]
    for has_match in (False, True):
        own = [line for line, one in zip(lines, matches, strict=True) if one == has_match][:200]
        seconds = [0.0, 0.0]
        decoders = loaded.decoder(), loaded.decoder(memory=memory)
        for line in own:
            for place, decoder in enumerate(decoders):
                started = time.perf_counter()
                decoder([line])
                seconds[place] += time.perf_counter() - started
        kind = f"{matches.count(has_match)} lines {'with' if has_match else 'without'} a match"
        print(f"{kind}: {seconds[1] / (seconds[0] or 1):.2f} times the time for one")


if __name__ == "__main__":
    app()
