"""The finished messages of a gettext catalogue, as pairs."""

import re
from collections.abc import Iterator, Sequence
from typing import IO

from nc.corpus.tables import Side
from nc.errors import Error

_ACCELERATOR = re.compile(r"(?<!\S)(?=[&_]?[^\W\d_a-z])[^\W\d_]*([&_])(?=[^\W\d_]+[.:…]*(?!\S))")


def without_accelerator(text: str) -> tuple[str, str]:
    """A menu's message without the sign in "&File", and that sign with its letter."""
    signs = list(_ACCELERATOR.finditer(text))
    sign = signs[0] if len(signs) == 1 and len(text.split()) < 6 else None
    if sign and (sign.start(1) == sign.start() or text[sign.end()].islower()):
        return text[: sign.start(1)] + text[sign.end() :], sign[1] + text[sign.end()]
    return text, ""


def po_records(file: IO[bytes], name: str, sides: Sequence[Side]) -> Iterator[dict[str, str]]:
    """A catalogue names the language of its translations, which may be either side."""
    from babel.messages import pofile

    content = file.read().removeprefix(b"\xef\xbb\xbf")
    try:
        catalogue = pofile.read_po(content.splitlines(), ignore_obsolete=True, abort_invalid=True)
    except pofile.PoFileError as error:
        raise Error(f"{name}, line {error.lineno + 1}: it is no valid catalogue") from None
    language = (catalogue.locale_identifier or "target").partition("@")[0]
    is_reversed = sides[0].among([language]) and not sides[-1].among([language])
    for message in catalogue:
        if message.id and not message.fuzzy:
            ids, strings = (
                [s] if isinstance(s, str) else s or () for s in (message.id, message.string)
            )
            for pair in zip(ids, strings, strict=False):
                # A document's messages are translated without the sign of their accelerator.
                plain = tuple(without_accelerator(one)[0] for one in pair)
                for source, target in dict.fromkeys([plain, pair]) if all(pair) else ():
                    yield {"target" if is_reversed else "source": source, language: target}
