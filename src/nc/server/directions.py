"""The pairs of languages that are served, and choosing among them."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from nc.decoding.decoder import Decoder
from nc.decoding.options import ScoringOptions
from nc.errors import Error
from nc.memory.units import Memory
from nc.protection.glossary import reversed_terms
from nc.system.api import System
from nc.text.languages import Language, likely_languages

Pair = tuple[str, str]

_READ_CHARACTERS = 2000
_UNTOLD = 0.3  # the probability of a language that the identifier doesn't know
_FOREIGN, _LETTERS_TO_TELL = 0.99, 40  # to name a language that is not served
_ODDS_FOR_TARGET = 200  # to leave a text as it is, since that is far worse if it is wrong


class Detection(NamedTuple):
    language: str
    confidence: float  # in percent


def code_of(name: str) -> str:
    return language.tag if (language := Language.named(name)).is_known else name


class Direction:
    """A system with its options, glossary and memory."""

    def __init__(
        self,
        system: System,
        options: Mapping[str, Any],
        glossary: Mapping[str, str],
        units: Iterable[Pair],
    ) -> None:
        self.system, self._glossary = system, glossary
        # These two are each request's to choose.
        self._options = {k: v for k, v in options.items() if k not in ("nbest", "explain")}
        self.source, self.target = (code_of(side.language) for side in system.sides)
        self._stored = Memory(units)
        self._suggested: list[Pair] = []
        self._memory: Memory | None = None
        self._decoders: dict[tuple[int, bool], Decoder] = {}
        self._lock = threading.RLock()

    def reversed(self) -> "Direction":
        """Without the weights, which are for the other way."""
        options = {k: v for k, v in self._options.items() if k not in ScoringOptions.model_fields}
        terms = reversed_terms(self._glossary)
        return Direction(self.system.reversed(), options, terms, ((t, s) for s, t in self._stored))

    def options(self) -> dict[str, Any]:
        """For the system's `decoder` and `translate_file`."""
        with self._lock:
            if self._suggested and not self._memory:
                self._memory = Memory(self._suggested, earlier=self._stored)
            memory = self._memory or self._stored
        return {**self._options, "glossary": self._glossary, "memory": memory}

    def ready_decoder(self, alternatives: int, explain: bool) -> Decoder | None:
        return self._decoders.get((alternatives, explain))

    def decoder(self, alternatives: int, explain: bool) -> Decoder:
        wishes: dict[str, Any] = {
            "nbest": alternatives + 1 if alternatives else None,
            "explain": explain,
        }
        with self._lock:
            if not (found := self.ready_decoder(alternatives, explain)):
                found = self.system.decoder(**self.options() | wishes)
            return self._decoders.setdefault((alternatives, explain), found)

    def remember(self, units: Iterable[Pair]) -> None:
        with self._lock:
            self._suggested += units
            self._memory, self._decoders = None, {}


class Directions:
    def __init__(self, own: Sequence[Direction]) -> None:
        """Each is served in reverse too, where it can be and no other system does that."""
        self.pairs: dict[Pair, Direction] = {}
        for one in own:
            if self.pairs.setdefault((one.source, one.target), one) is not one:
                raise Error(f"two systems translate from {one.source} to {one.target}: serve one")
        for one in own:
            if one.system.can_reverse and (one.target, one.source) not in self.pairs:
                self.pairs[one.target, one.source] = one.reversed()
        self.codes = list(dict.fromkeys(code for pair in self.pairs for code in pair))

    def between(self, source: str, target: str) -> Direction | None:
        """None if both are one language."""
        pair = self.code(source), self.code(target)
        if pair not in self.pairs and pair[0] != pair[1]:
            raise self._refusal(f"{source} to {target}")
        return self.pairs.get(pair)

    def code(self, asked: str) -> str:
        """The served language. It has to have the script, and any region has to be the same."""
        if asked in self.codes:
            return asked
        wanted = Language.named(asked)

        def fits(code: str) -> bool:
            own = Language.named(code)
            is_same = own.is_known and (own.code, own.script) == (wanted.code, wanted.script)
            return is_same and len({own.territory, wanted.territory} - {None}) < 2

        exact = (code for code in self.codes if code == code_of(asked))
        if not (found := [*exact, *filter(fits, self.codes)]):
            raise self._refusal(asked)
        return found[0]

    def detected(self, text: str) -> list[Detection]:
        """The served languages, likeliest first. Another comes before them if there is no doubt."""
        ranking = likely_languages(text[:_READ_CHARACTERS])
        found = sorted(self._probabilities(ranking).items(), key=lambda one: -one[1])
        is_sure = ranking[0][1] > _FOREIGN and sum(map(str.isalpha, text)) >= _LETTERS_TO_TELL
        if is_sure and found[0][1] < _UNTOLD and ranking[0][0] != "zxx":
            found.insert(0, ranking[0])
        return [Detection(code, round(100 * p, 1)) for code, p in found]

    def source_of(self, text: str, target: str) -> Detection:
        """The likeliest language that can be translated into the target, or else that itself."""
        target = self.code(target)
        if not (odds := {source: 1.0 for source, own in self.pairs if own == target}):
            raise self._refusal(f"translating into {target}")
        odds[target] = 1 / _ODDS_FOR_TARGET
        own = self._probabilities(likely_languages(text[:_READ_CHARACTERS]))
        best = max(odds, key=lambda code: own[code] * odds[code])
        return Detection(best, round(100 * own[best], 1))

    def is_in(self, target: str, text: str) -> bool:
        """Whether a text plainly needs no translating into that language."""
        return self.source_of(text, target).language == self.code(target)

    def _probabilities(self, ranking: Sequence[tuple[str, float]]) -> dict[str, float]:
        known = dict(reversed(ranking))
        own = {code: known.get(Language.named(code).code) for code in self.codes}
        rest = _UNTOLD * max(0, 1 - max(filter(None, own.values()), default=0))
        return {code: rest if p is None else p for code, p in own.items()}

    def _refusal(self, asked: str) -> Error:
        served = ", ".join(f"{source} to {target}" for source, target in self.pairs)
        return Error(f"{asked[:60]} is not supported: this server translates from {served}")
