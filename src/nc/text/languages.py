"""One notion of a language: `de`, `deu`, `de-DE` and `deu_Latn` are the same."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import PurePath
from typing import Any

import langcodes
from langcodes.data_dicts import LANGUAGE_ALPHA3, MACROLANGUAGES

from nc.errors import Error

# Scripts that put no spaces between words.
UNSPACED_SCRIPTS = ("Hani", "Hira", "Kana", "Thai", "Laoo", "Khmr", "Mymr", "Tibt")
_CHINESE_SCRIPTS = ("Hans", "Hant", "Hani")
# Each is some language's code too, but a file that ends so is hardly in that language.
_OTHER_ENDINGS = {
    *("gz", "bz2", "xz", "zst", "zip", "tar", "txt", "tsv", "csv", "xml", "sgm", "tmx", "dat"),
    *("src", "tgt", "trg", "ref", "hyp", "in", "out", "raw", "tok", "bpe", "spm", "tc", "lc"),
    *("dev", "val", "tst", "all", "new", "old", "bak", "tmp", "log", "mix"),
}
# ISO 639-5's families that OPUS-MT has models of.
_GROUPS = """mul aav afa alv art bat bnt cau ccs cel cpf cpp cus dra euq fiu gem gmq gmw grk iir
    inc ine ira itc map mkh nic phi poz pqe pqw roa sal sem sit sla tai trk tut urj zle zls zlw"""
_MODELS_CODES = {"ns": "nso"}  # M2M-100's own
_SHORT_CODES = {long: short for short, long in LANGUAGE_ALPHA3.items()}


@dataclass(frozen=True)
class Language:
    code: str = "und"  # the shortest, such as de or hsb
    script: str = "Latn"
    territory: str | None = None  # only if it was named

    @staticmethod
    @lru_cache(4096)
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
    def name(self) -> str | None:
        """In English."""
        return _names_in("en").get(self.code) if self.is_known else None

    @property
    def is_group(self) -> bool:
        """Whether it is a family of languages, or "multiple" ones."""
        return self.code in _GROUPS.split()

    @property
    def tag(self) -> str:
        """As a file's mark has it: with a script only if that is not the usual one."""
        usual = Language.named("-".join(filter(None, (self.code, self.territory)))).script
        return "-".join(
            filter(None, (self.code, self.script * (self.script != usual), self.territory))
        )

    @property
    def tag_with_territory(self) -> str:
        return f"{self.code}-{langcodes.Language.get(self.tag).maximize().territory}"

    @property
    def scripts(self) -> tuple[str, ...]:
        """Unicode's, of which a writing system may mix several."""
        mixed = {"Jpan": ("Hani", "Hira", "Kana"), "Kore": ("Hang", "Hani")}
        own = mixed.get(self.script, ("Hani" if self.is_chinese else self.script,))
        return own if self.is_known else ()

    @property
    def is_chinese(self) -> bool:
        return self.script in _CHINESE_SCRIPTS

    @property
    def has_spaces(self) -> bool:
        return self.script not in (*UNSPACED_SCRIPTS, *_CHINESE_SCRIPTS, "Jpan")


def code_for(language: str, codes: Collection[str], model: str) -> str:
    """A multilingual model's own code for a language: for that very one, or else for its group."""
    if not (wanted := Language.named(language)).is_known:
        raise Error(f"{model} is multilingual: give `source_language=` and `target_language=`")

    def distance(code: str) -> tuple[int, bool, bool]:
        name = _MODELS_CODES.get(code, code.removesuffix("_XX"))
        own, (ours, theirs) = Language.named(name), map(_exact_code, (language, name))
        is_kin = MACROLANGUAGES.get(theirs) == ours or MACROLANGUAGES.get(ours) == theirs
        kinships = theirs == ours, own.code == wanted.code, is_kin, True
        return kinships.index(True), own.script != wanted.script, own.territory != wanted.territory

    best = min(codes, key=lambda code: (code != language, distance(code), code == "nno_Latn"))
    if distance(best)[0] == 3:
        raise Error(
            f"{model} has no language {language}: it has {', '.join(list(codes)[:8])} and so on"
        )
    return best


def _exact_code(name: str) -> str:
    """Which tells Twi from Akan, and Dari from Persian, as the CLDR's aliases don't."""
    code = name.replace("-", "_").partition("_")[0].lower()
    return _SHORT_CODES.get(code, code)


def language_called(title: str, by_rare_code: bool = True) -> Language:
    """By its code or its name. Nearly any three letters are some rare language's code."""
    title = title.strip().lower()
    by_code = Language.named(title) if len(title) < 12 else Language()
    if by_code.is_known:
        is_usual = by_code.name and len(title) != 3 and title not in ("id", "no")
        return by_code if by_rare_code or is_usual else Language()
    return Language.named(_codes_by_name().get(title)) if len(title) < 30 else Language()


@cache
def _names_in(code: str) -> dict[str, str]:
    from babel import Locale

    return dict(Locale(code).languages)


@cache
def _codes_by_name() -> dict[str, str]:
    tables = map(_names_in, ("ru", "pt", "it", "es", "fr", "de", "en"))
    return {name.lower(): code for table in tables for code, name in table.items()}


def language_of_file(file: str | None) -> str | None:
    """The language that a name such as `train.deu.txt.gz` ends with, as it is spelled there."""
    endings = (suffix[1:] for suffix in reversed(PurePath(file or "").suffixes))
    last = next((one for one in endings if one.lower() not in _OTHER_ENDINGS), None)
    # In `corpus.de-en`, the second half is no territory.
    is_pair = re.fullmatch(r"[a-z_]+-[a-z]{2,3}(_[a-z]+)?", last or "")
    return last if Language.named(last).is_known and not is_pair else None


def likely_languages(text: str) -> list[tuple[str, float]]:
    """The code and the probability of each language that can be told, likeliest first."""
    return [(Language.named(label).code, p) for label, p in _identifier().rank(text)]


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
