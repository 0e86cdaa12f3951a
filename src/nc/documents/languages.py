"""Refusing a document that is in other languages than the system's."""

import textwrap
from collections import Counter

from nc.documents.document import Document
from nc.errors import Error
from nc.text.languages import Language, likely_languages

_PASSAGES, _SAMPLE_CHARACTERS = 100, 200
_ENOUGH_LETTERS, _MOST_OF_THEM = 80, 0.8


def check_languages(document: Document) -> None:
    """By the file's own marks, or else by its text if there is no doubt about that."""
    ours = {"source": document.source_language, "target": document.target_language}
    marks = [one for one in document.marks if Language.named(one.language).is_known]
    for side, name, where in marks:
        if ours[side].is_known and (language := Language.named(name)).code != ours[side].code:
            verb = "is in" if side == "source" else "is to be translated into"
            raise _refusal(
                f"it {verb} {language.name or name} ({where} is {name})", language, side, document
            )
    if all(one.side != "source" for one in marks) and (other := _other_language(document)):
        raise _refusal(f"it seems to be in {other.name or other.code}", other, "source", document)


def _other_language(document: Document) -> Language | None:
    texts = (" ".join(p for p in one.pieces if isinstance(p, str)) for one in document.passages)
    own = [text[:500] for text in texts if any(map(str.isalpha, text))]
    own = own[:: 1 + len(own) // _PASSAGES]
    # Short messages say more together.
    samples = textwrap.wrap(" ".join(own), _SAMPLE_CHARACTERS)[:_PASSAGES]
    if sum(map(len, samples)) < _ENOUGH_LETTERS:
        return None
    if (ours := document.source_language.code) not in dict(likely_languages(samples[0])):
        return None
    letters: Counter[str] = Counter()
    for text in samples:
        ranking = likely_languages(text)[:5]
        # Where ours comes near, it may be a sister language, or names and code.
        is_near = any(code == ours and p > ranking[0][1] / 20 for code, p in ranking)
        letters[ours if is_near else ranking[0][0]] += len(text)
    [(code, count)] = letters.most_common(1)
    is_sure = code not in (ours, "zxx") and count >= _MOST_OF_THEM * letters.total()
    return Language.named(code) if is_sure else None


def _refusal(cause: str, found: Language, side: str, document: Document) -> Error:
    source, target = document.source_language, document.target_language
    is_swapped = found.code == (target if side == "source" else source).code
    is_swapped &= len({Language.named(one.language).code for one in document.marks}) == len(
        {one.side for one in document.marks}
    )
    advice = "translate it in the other direction" if is_swapped else "use another system"
    return Error(
        f"{cause}, and this system translates {source.name or source.code} to "
        f"{target.name or target.code}: {advice}, or give `any_language=` if that is wrong"
    )
