"""The texts of a job: the user's own, those that its steps make, and how training mixes them."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from nc.corpus.checks import HeldOut, refuse_language
from nc.corpus.filtering import Preparation, Row, RowFilter
from nc.corpus.mixture import Weighted
from nc.corpus.prepare import Preparer, Vocabularies
from nc.corpus.prepared import Corpus
from nc.corpus.sources import Data, Reader
from nc.errors import Error
from nc.text.lines import chunks, read_lines
from nc.training.recipe import Recipe
from nc.workflows.workspace import Workspace

Name = Literal["own", "back-translated", "copied", "general", "taught", "sampled"]
OWN: tuple[Name, ...] = "own", "general"
MIXED: tuple[Name, ...] = "own", "back-translated", "copied", "general"
Translate = Callable[[list[str]], list[str]]

MOST_REPEATS = 4  # of a line in an epoch
_COPIED = 1 / 9  # lines for each back-translated one
_GENERAL = 0.15  # lines for each other one
_SET_ASIDE, _FEWEST_ASIDE, _MOST_ASIDE = 0.05, 20, 1000
_FEWEST_LINES = 5


class Texts:
    def __init__(
        self,
        recipe: Recipe,
        work: Workspace,
        vocabularies: Vocabularies | None = None,
        back_translate: Translate | None = None,
    ) -> None:
        """`vocabularies` are learned by default. `back_translate` makes sources to validate on."""
        self._work, self._settings, self._vocabularies = work, recipe.prepare, vocabularies
        self.notes: list[str] = []
        self.has_made_sources = False  # in the validation text
        self._data: dict[Name, Data] = {"own": self._with_valid(recipe, back_translate)}
        self._preparers: dict[tuple[Name, Vocabularies | None], Preparer] = {}
        self._corpora: dict[Preparer, Corpus] = {}
        self.corpus = self.prepared("own")
        self.fingerprint, self.kept = self.corpus.summary.fingerprint, self.corpus.summary.kept
        if recipe.data.mono and not self.kept["mono"]:
            raise Error("no line of --mono is usable: " + self.report().replace("\n", "; "))

    def __contains__(self, name: Name) -> bool:
        return name in self._data

    def report(self) -> str:
        return "\n".join([*self.notes, self.corpus.summary.report()])

    def rows(self, split: str, name: Name = "own") -> Iterator[Row]:
        return self._preparer(name, self._vocabularies).rows(split)

    def add(
        self,
        name: Name,
        inputs: object,
        rows: Callable[[], Iterable[Row]],
        valid: Callable[[], Iterable[Row]] | None = None,
    ) -> None:
        """Pairs of our own making, which depend on `inputs`. They validate as the user's do."""
        train = self._work.written(name, (self.fingerprint, inputs), rows)
        held = self._work.written(
            f"{name}-valid", (self.fingerprint, inputs), valid or (lambda: self.rows("valid"))
        )
        languages = self._data["own"].model_dump(include={"source_language", "target_language"})
        self._data[name] = Data(**languages, train=train, valid=held)

    def prepared(self, name: Name, vocabularies: Vocabularies | None = None) -> Corpus:
        vocabularies = vocabularies or self._vocabularies
        if name != "own" and not vocabularies:
            vocabularies = self.corpus.vocabulary("source"), self.corpus.vocabulary("target")
        if (preparer := self._preparer(name, vocabularies)) not in self._corpora:
            self._corpora[preparer] = self._work.prepare(preparer)
        return self._corpora[preparer]

    def mixture(
        self, names: Sequence[Name], vocabularies: Vocabularies | None, is_lm: bool
    ) -> list[Weighted]:
        """Those of the texts that there are by now."""
        corpora = {name: self.prepared(name, vocabularies) for name in names if name in self}
        splits = ("train", "mono") if is_lm else ("train",)
        sizes = {n: sum(c.summary.kept.get(s, 0) for s in splits) for n, c in corpora.items()}
        made = sizes.get("back-translated", 0) + sizes.get("sampled", 0)
        # The lines that each has in an epoch. The user's weigh as much as the made ones.
        lines: dict[Name, float]
        lines = {name: max(made, size) for name, size in sizes.items() if name != "general"}
        lines["copied"] = _COPIED * made
        weights = {n: min(lines[n] / s, MOST_REPEATS) for n, s in sizes.items() if s and n in lines}
        if general := sizes.get("general"):
            others = sum(weight * sizes[name] for name, weight in weights.items())
            weights["general"] = min(_GENERAL * others / general, MOST_REPEATS)
        found = [Weighted(corpora[name].folder, weight) for name, weight in weights.items()]
        return found or [Weighted(self.prepared("own", vocabularies).folder)]

    def _preparer(self, name: Name, vocabularies: Vocabularies | None) -> Preparer:
        if (name, vocabularies) not in self._preparers:
            reader = self._work.reader(self._data[name])
            held_out = None if name == "own" else HeldOut()
            preparer = Preparer(reader, self._settings, vocabularies, held_out)
            self._preparers[name, vocabularies] = preparer
        return self._preparers[name, vocabularies]

    def _with_valid(self, recipe: Recipe, back_translate: Translate | None) -> Data:
        """Preparing leaves the validation lines out of the training text."""
        data, reader, work = recipe.data, self._work.reader(recipe.data), self._work
        if not data.valid and (data.train or data.mono):
            valid = work.written(
                "set-aside", reader.fingerprint(), lambda: _set_aside(reader, recipe.prepare)
            )
            kind = "pairs" if data.train else "monolingual lines"
            count = sum(1 for _ in read_lines(Path(str(valid.target))))
            self.notes.append(f"with no validation text, {count:,} {kind} were set aside")
            data = data.model_copy(update={"valid": valid})
        if back_translate and data.valid and data.valid.target and not data.valid.source:
            reader = work.reader(data)
            targets = [line or "" for line in reader.lines(data.valid.target)]
            inputs = (
                reader.fingerprint(),
                [one and one.fingerprint for one in self._vocabularies or ()],
            )
            valid = work.written(
                "valid", inputs, lambda: zip(back_translate(targets), targets, strict=True)
            )
            self.notes.append("the channel model made the validation text's sources")
            data, self.has_made_sources = data.model_copy(update={"valid": valid}), True
        return data


def _set_aside(reader: Reader, settings: Preparation) -> list[Row]:
    """A seeded sample of the pairs, or else of the monolingual lines."""
    data, generator = reader.data, random.Random(0)
    lines = ((line,) for name in data.mono for line in reader.lines(name))
    sample: list[tuple[float, Row]] = []
    count = 0
    for chunk in chunks(reader.pairs(data.train, "train") if data.train else lines, 10_000):
        rows = dict.fromkeys(RowFilter(settings).cleaned(chunk)[0])
        sample = sorted([*sample, *((generator.random(), row) for row in rows)])[:_MOST_ASIDE]
        count += len(rows)
    if count < _FEWEST_LINES:
        raise Error(
            f"{count} usable lines are too few to learn from: `decode --memory` needs no training"
        )
    what = "the target side of the pairs" if data.train else "--mono"
    refuse_language(
        [row[-1] for _, row in sample], data.target_language, data.source_language, what
    )
    wanted = max(round(_SET_ASIDE * count), min(_FEWEST_ASIDE, count // _FEWEST_LINES))
    return [row for _, row in sample[:wanted]]
