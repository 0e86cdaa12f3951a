"""The finished messages of a gettext catalogue, as pairs."""

import re
from collections.abc import Iterator, Sequence
from typing import IO

from nc.corpus.tables import Side
from nc.errors import Error

_ACCELERATOR = re.compile(r"&(?=[^\W\d_]+(?![\w;]))")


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
                plain = tuple(_ACCELERATOR.sub("", one) for one in pair)
                for source, target in dict.fromkeys([plain, pair]) if all(pair) else ():
                    yield {"target" if is_reversed else "source": source, language: target}
