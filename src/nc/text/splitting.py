"""How much text a model reads at once."""

import sentencex
from pydantic import Field

from nc import limits
from nc.storage.schema import Schema
from nc.text.languages import Language


class UsualLength(Schema):
    """The most that a line of the training data usually held."""

    tokens: int = Field(200, ge=2, le=limits.PART_TOKENS)
    sentences: int = Field(1, ge=1)


def sentences_of(text: str, language: Language) -> list[str]:
    """By rule alone, which leaves quoted and lower-case sentences together."""
    return [sentence for sentence in sentencex.segment(language.code, text) if sentence.strip()]
