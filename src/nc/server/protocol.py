"""LibreTranslate's requests and its response with a translation, and what we add to them."""

import dataclasses
import json
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

from pydantic import Field, field_validator
from starlette.exceptions import HTTPException

from nc import limits
from nc.decoding.inputs import Input
from nc.documents.document import Document, Edit, Passage, spliced
from nc.documents.html import read_html
from nc.selection.choice import Translation
from nc.server.directions import Detection
from nc.storage.schema import Schema
from nc.text.languages import Language
from nc.text.segment import Segment

Respond = Callable[[Sequence[Translation], Detection | None], dict[str, Any]]
Stays = Callable[[str], bool]  # whether a text is in the target language already
_MARKUP = re.compile(r"<[^<>]*>|&\w+;|\w+://\S+")
_LINE = re.compile(r"(?<![^\n])\s*+(.*\S)")


class _Text(NamedTuple):
    """One text of a request, with the edits that put its translations in."""

    source: str
    edits: list[Edit]
    passages: list[Passage]

    def written(self, found: Sequence[Translation], rank: int) -> str:
        for passage, best in zip(self.passages, found, strict=True):
            passage.translation = (best.nbest[rank:] or [best])[0].pieces
        return spliced(self.source, self.edits)


class DetectRequest(Schema, extra="ignore"):
    q: str | list[str]

    @property
    def texts(self) -> list[str]:
        return [self.q] if isinstance(self.q, str) else self.q


class _BetweenLanguages(Schema, extra="ignore"):
    source: str
    target: str

    @property
    def is_auto(self) -> bool:
        return self.source.lower() == "auto"


class SuggestRequest(_BetweenLanguages):
    q: str = Field(max_length=limits.REQUEST_CHARACTERS)
    s: str = Field(max_length=2 * limits.REQUEST_CHARACTERS)


class FileRequest(_BetweenLanguages):
    encoding: str = "utf-8"
    any_language: bool = False
    input_format: Literal["paragraphs"] | None = None  # for a text file whose lines are wrapped


class TranslateRequest(DetectRequest, _BetweenLanguages):
    format: Literal["text", "html"] = "text"
    alternatives: int = Field(0, ge=0, le=limits.ALTERNATIVES)
    glossary: dict[str, str] = Field({}, max_length=limits.REQUEST_TERMS)
    explain: bool = False

    @field_validator("glossary", mode="before")
    @classmethod
    def _from_a_form(cls, terms: Any) -> Any:
        return json.loads(terms) if isinstance(terms, str) else terms

    def words(self, stays: Stays) -> str:
        """What tells its language: no markup, and no line that stays, unless all do."""
        lines = _MARKUP.sub(" ", "\n".join(self.texts)).splitlines()
        lines = [line for line in lines if any(map(str.isalpha, line))]
        return " ".join([line for line in lines if not stays(line)] or lines)

    def check_size(self) -> None:
        lines = sum(1 + text.count("\n") * (self.format == "text") for text in self.texts)
        for size, most, what in (
            (sum(map(len, self.texts)), limits.REQUEST_CHARACTERS, "character"),
            (lines, limits.REQUEST_LINES, "text"),
        ):
            if size > most:  # clients tell the two by these words
                unit = "characters" if what == "character" else "lines"
                raise HTTPException(413, f"q exceeds {what} limit: it may have {most:,} {unit}")

    def unchanged(self, detected: Detection | None) -> dict[str, Any]:
        """The response for text that is in the target language."""
        return self._response([_Text(text, [], []) for text in self.texts], [], detected)

    def read(self, source: Language, target: Language, stays: Stays) -> tuple[list[Input], Respond]:
        """What is to be translated, and what makes the response of its translations."""
        texts, lines = [], list[str | Segment]()
        for text in self.texts:
            document = Document(source, target)
            if self.format == "html":
                own = [line for line in _MARKUP.sub("\n", text).splitlines() if line.strip()]
                edits = [] if own and all(map(stays, own)) else read_html(text, document)
                lines += [one.segment for one in document.passages]
            else:
                found = [one for one in _LINE.finditer(text) if not stays(one[1])]
                edits = [Edit(*one.span(1), document.add(Passage([])).written) for one in found]
                lines += [one[1] for one in found]
            texts.append(_Text(text, edits, document.passages))
        return [Input(one, terms=self.glossary) for one in lines], partial(self._response, texts)

    def _response(
        self, texts: list[_Text], found: Sequence[Translation], detected: Detection | None
    ) -> dict[str, Any]:
        remaining = iter(found)
        answers = [
            self._answer(one, [next(remaining) for _ in one.passages], detected) for one in texts
        ]
        if isinstance(self.q, str):
            return answers[0]
        empty = self._answer(_Text("", [], []), [], detected)
        keys = dict.fromkeys(key for answer in (empty, *answers) for key in answer)
        return {key: [answer.get(key) for answer in answers] for key in keys}

    def _answer(
        self, own: _Text, lines: Sequence[Translation], detected: Detection | None
    ) -> dict[str, Any]:
        text = partial(own.written, lines)
        confidence = min((best.confidence or 0 for best in lines), default=1)
        answer: dict[str, Any] = {"translatedText": text(0), "confidence": confidence}
        if self.alternatives:
            answer["alternatives"] = list(dict.fromkeys(map(text, range(self.alternatives + 1))))[
                1:
            ]
        if detected:
            answer["detectedLanguage"] = detected._asdict()
        if any(best.match for best in lines):
            answer["matches"] = [best.match and dataclasses.asdict(best.match) for best in lines]
        if self.explain:
            answer["explanations"] = [
                {"text": best.text, "confidence": best.confidence}
                | dataclasses.asdict(best.explanation)
                for best in lines
                if best.explanation and best.text.strip()
            ]
        return answer
