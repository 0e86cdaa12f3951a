"""A program's messages, which may hold markup, wrapped lines and plurals of their own."""

from collections.abc import Callable
from dataclasses import replace

import regex
from babel import Locale, localedata

from nc.documents.guessing import marked_up
from nc.documents.wrapping import with_wraps
from nc.text.languages import Language
from nc.text.segment import Piece, Tag

_BRANCH = r"\s*+(?P<case>[=\w]++)\s*+(?P<text>\{(?:[^{}]++|(?&text))*+\})"
_PLURAL = regex.compile(rf"\{{\s*+\w++\s*+,\s*+plural\s*+,(?:\s*+offset:\d++)?(?:{_BRANCH})++")
_DEEPEST = 8  # of the messages whose branches are added to


def message_pieces(text: str, target: Language, escape: Callable[[str], str]) -> list[Piece]:
    """`escape` gives the items their code in the file."""
    pieces = with_wraps(marked_up(_with_plural_forms(text, target)).pieces, _is_newline)
    return [one if isinstance(one, str) else replace(one, code=escape(one.code)) for one in pieces]


def _is_newline(tag: Tag) -> bool:
    return tag.code in ("\n", "\r\n")


def _with_plural_forms(text: str, target: Language) -> str:
    """With a copy of an ICU plural's `other` branch for each form of the target's that it lacks."""
    if (
        "plural" not in text
        or text.count("plural") > _DEEPEST
        or not localedata.exists(target.code)
    ):
        return text
    forms = dict.fromkeys(map(Locale(target.code).plural_form, range(1, 200)))

    def completed(plural: regex.Match) -> str:
        cases = plural.captures("case")
        if "other" not in cases:
            return plural[0]
        start = plural.starts("case")[cases.index("other")]
        other = regex.match(_BRANCH, text, pos=start)["text"]
        added = "".join(f"{form} {other} " for form in forms if form not in [*cases, "one"])
        return text[plural.start() : start] + added + text[start : plural.end()]

    return _PLURAL.sub(completed, text)
