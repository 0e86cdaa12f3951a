"""One notion of a language: `de`, `deu`, `de-DE` and `deu_Latn` are the same."""

from dataclasses import dataclass
from functools import cache
from pathlib import PurePath

import langcodes

# Scripts that put no spaces between words.
UNSPACED_SCRIPTS = ("Hani", "Hira", "Kana", "Thai", "Laoo", "Khmr", "Mymr", "Tibt")
_CHINESE_SCRIPTS = ("Hans", "Hant", "Hani")
# Each is some language's code too, but a file that ends so is hardly in that language.
_OTHER_ENDINGS = {
    *("gz", "bz2", "xz", "zst", "zip", "tar", "txt", "tsv", "csv", "xml", "sgm", "tmx", "dat"),
    *("src", "tgt", "trg", "ref", "hyp", "in", "out", "raw", "tok", "bpe", "spm", "tc", "lc"),
    *("dev", "val", "tst", "all", "new", "old", "bak", "tmp", "log", "mix"),
}


@dataclass(frozen=True)
class Language:
    code: str = "und"  # the shortest, such as de or hsb
    script: str = "Latn"
    territory: str | None = None  # only if it was named

    @staticmethod
    @cache
    def named(name: str | None) -> "Language":
        """A name that is no language's, such as `source`, gives the undetermined one."""
        if not (name and langcodes.tag_is_valid(name)):
            return Language()
        given = langcodes.Language.get(name).prefer_macrolanguage()
        return Language(given.language or "und", given.maximize().script or "Latn", given.territory)

    @property
    def is_known(self) -> bool:
        return self.code != "und"

    @property
    def is_chinese(self) -> bool:
        return self.script in _CHINESE_SCRIPTS

    @property
    def has_spaces(self) -> bool:
        return self.script not in (*UNSPACED_SCRIPTS, *_CHINESE_SCRIPTS, "Jpan")


def language_of_file(file: str | None) -> str | None:
    """The language that a name such as `train.deu.txt.gz` ends with, as it is spelled there."""
    endings = (suffix[1:] for suffix in reversed(PurePath(file or "").suffixes))
    last = next((one for one in endings if one.lower() not in _OTHER_ENDINGS), None)
    # In `corpus.de-en`, the second half is no territory.
    is_pair = last is not None and last[-3:-2] == "-" and last.islower()
    return last if Language.named(last).is_known and not is_pair else None
