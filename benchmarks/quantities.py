"""How many references with numbers the check accepts, and how many once they are made wrong."""

import random
import re
from collections import Counter
from pathlib import Path

import cyclopts

import nc
from nc.documents.guessing import guessed
from nc.protection.checking import Checker
from nc.protection.glossary import Glossary
from nc.protection.layout import Part, Slot
from nc.protection.notation import Notation
from nc.protection.spelling import Spelling
from nc.protection.splitter import Splitter
from nc.text.languages import Language
from nc.text.lines import clean, read_aligned
from nc.text.splitting import UsualLength

# A word beside a number is changed to the next in its row. The check has lists of its own.
MAGNITUDES = {"en": ["million billion thousand"], "de": ["Millionen Milliarden", "Mio. Mrd."]}
UNITS = {
    "en": ["euros dollars pounds", "kilometres miles metres", "years months days hours minutes"],
    "de": ["Euro Dollar Pfund", "Kilometer Meilen Meter", "Jahre Monate Tage Stunden Minuten"],
}
UNITS["en"] += ["percent euros", "km kg", "€ $ £"]
UNITS["de"] += ["Prozent Euro", "km kg", "€ $ £"]


def with_other_digit(text: str, generator: random.Random) -> str:
    place = generator.choice([one.start() for one in re.finditer("[0-9]", text)])
    return text[:place] + generator.choice("123456789".replace(text[place], "")) + text[place + 1 :]


def with_other_word(text: str, rows: list[str]) -> str | None:
    for words in map(str.split, rows):
        for word, other in zip(words, [*words[1:], words[0]], strict=True):
            pattern = rf"(?<=\d ){re.escape(word)}(?!\w)|{re.escape(word)}(?=\d)"
            if re.search(pattern, text):
                return re.sub(pattern, other, text, count=1)
    return None


def whole(splitter: Splitter, line: str) -> Part:
    """The line's parts as one, since its reference is not cut into sentences."""
    [layout] = splitter.split([(guessed(line), Glossary({}, ()))], lambda ends: [False] * len(ends))
    texts, spans = [""], []
    for piece in layout.pieces:
        part = piece.part if isinstance(piece, Slot) else Part((layout.skeleton.source(piece),))
        texts[-1:] = [texts[-1] + part.texts[0], *part.texts[1:]]
        spans += part.spans
    return Part(tuple(texts), tuple(spans))


def main(*, source: Path, reference: Path, reverse: bool = False, show: bool = False) -> None:
    """`show` prints the references that are rejected, and the wrong ones that are not."""
    system = nc.System.load(device="cpu", reverse=reverse)
    languages = system.config.source_language, system.config.target_language
    notations = [Notation(Language.named(name)) for name in languages]
    usual = UsualLength(tokens=400, sentences=99)
    splitter, checker = (
        Splitter(*notations, Spelling(system.models.direct[0].source), usual, 99),
        Checker(*notations),
    )
    generator, tried, accepted = random.Random(0), Counter(), Counter()
    for line, text in (map(clean, row) for row in read_aligned([source, reference])):
        if not re.search(r"\d", line + text):
            continue
        part = whole(splitter, line)
        versions = {"as it is": text}
        if not checker.check(part, text).fault:
            versions["another digit"] = re.search("[0-9]", text) and with_other_digit(
                text, generator
            )
            versions["another magnitude"] = with_other_word(text, MAGNITUDES[languages[1]])
            versions["another unit"] = with_other_word(text, UNITS[languages[1]])
        for name, version in versions.items():
            if version:
                fault = checker.check(part, version).fault
                tried[name] += 1
                accepted[name] += not fault
                if show and bool(fault) == (name == "as it is"):
                    print(f"{fault or name}\n    {line}\n    {version}")
    for name, count in tried.items():
        print(f"{name}: {accepted[name]} of {count} accepted ({accepted[name] / count:.1%})")


if __name__ == "__main__":
    cyclopts.run(main)
