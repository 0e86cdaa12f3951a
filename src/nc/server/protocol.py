"""LibreTranslate's request and response for a translation, and what we add to them."""

import dataclasses
import itertools
import json
import re
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field, field_validator

from nc import limits
from nc.selection.choice import Translation
from nc.storage.schema import Schema
from nc.system.inputs import Input

# What a text is cut at, and keeps as it is. In HTML, a line break is just a space.
_KEPT = {
    "text": re.compile(r"( *\r?\n\s*)"),
    "html": re.compile(r"(?is)(<(?=(pre|script|style|textarea)\b).*?(?:</\2\s*>|$))"),
}


class TranslateRequest(Schema, extra="ignore"):
    q: str | list[str]
    source: str
    target: str
    format: Literal["text", "html"] = "text"
    alternatives: int = Field(0, ge=0, le=limits.ALTERNATIVES)
    glossary: dict[str, str] = Field({}, max_length=limits.REQUEST_TERMS)
    explain: bool = False

    @field_validator("glossary", mode="before")
    @classmethod
    def _from_a_form(cls, terms: Any) -> Any:
        return json.loads(terms) if isinstance(terms, str) else terms

    @property
    def texts(self) -> list[str]:
        return [self.q] if isinstance(self.q, str) else self.q

    def lines(self) -> list[Input]:
        cut = (line for text in self.texts for line, _ in self._pieces(text))
        return [Input(line, terms=self.glossary) for line in cut]

    def response(self, found: Sequence[Translation], language: str) -> dict[str, Any]:
        remaining = iter(found)
        answers = [
            self._answer([(next(remaining), kept) for _, kept in self._pieces(text)], language)
            for text in self.texts
        ]
        if isinstance(self.q, str):
            return answers[0]
        keys = self._answer([], language)
        return {key: [answer[key] for answer in answers] for key in keys}

    def _pieces(self, text: str) -> list[tuple[str, str]]:
        """Each line to translate, and what follows it."""
        pattern = _KEPT[self.format]
        pieces, step = pattern.split(text), pattern.groups + 1
        return list(itertools.zip_longest(pieces[::step], pieces[1::step], fillvalue=""))

    def _answer(self, lines: Sequence[tuple[Translation, str]], language: str) -> dict[str, Any]:
        def text(rank: int) -> str:
            ranked = ((best.nbest[rank:] or [best])[0].text + kept for best, kept in lines)
            return "".join(ranked)

        confidence = min((best.confidence or 0 for best, _ in lines), default=1)
        answer: dict[str, Any] = {"translatedText": text(0), "confidence": confidence}
        if self.alternatives:
            answer["alternatives"] = list(dict.fromkeys(map(text, range(self.alternatives + 1))))[
                1:
            ]
        if self.source == "auto":  # there is one language to choose from
            answer["detectedLanguage"] = {
                "confidence": round(100 * confidence),
                "language": language,
            }
        if self.explain:
            answer["explanations"] = [
                {"text": best.text} | dataclasses.asdict(best.explanation)
                for best, _ in lines
                if best.explanation and best.text.strip()
            ]
        return answer
