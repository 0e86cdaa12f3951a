"""All that protection knows of particular languages and that the Unicode CLDR doesn't say."""

from collections.abc import Mapping
from typing import NamedTuple

from nc.text.languages import Language

# Languages in which "4." is an ordinal.
DOTTED_ORDINALS = {
    *("bs", "cs", "da", "de", "dsb", "et", "eu", "fi", "fo", "hr", "hsb", "hu", "is", "lb", "lv"),
    *("nb", "nn", "no", "pl", "sk", "sl", "sr", "tr"),
}


class Conventions(NamedTuple):
    """Lists of words are in lower case, and parted by spaces."""

    variants: str = ""  # locales whose names for units and magnitudes are met too
    units: Mapping[str, str] = {}  # further names, and the units that they may mean
    magnitudes: Mapping[str, int] = {}
    inflections: str = ""  # of the names of units and magnitudes
    below_zero: str = ""  # without its spaces, as the next one
    and_a_half: str = ""
    labels: str = ""  # words after which 2.1 is a label
    conjunction: str = ""  # as in "two hundred and one"
    number_words: Mapping[str, float] = {}  # that stand for a number without spelling one
    derivations: str = ""  # a pattern for the endings that make another word of a number's
    decades: str = ""  # the ending in "1990s"
    o_clock: str = ""
    periods: Mapping[str, str] = {}
    hours: Mapping[str, int] = {}  # what may come before an hour, and the minutes that it adds
    ordinal_letters: int = 0  # how many of its word's last letters follow an ordinal's digits
    before_ordinals: str = ""  # a pattern for the words that show "4." to be one
    inflected_ordinals: tuple[str, str] = ("", "")  # after this pattern, one has that ending
    unread: str = ""  # a pattern for signs that a model is better off without
    articles: tuple[str, str, str] | None = None  # two forms, and the words that take the second


_GERMAN = Conventions(
    units=dict.fromkeys(["stundenkilometer", "kmh"], "kilometer-per-hour")
    | {"kilo": "kilogram", "qm": "square-meter", "h": "duration-hour", "ps": "horsepower"},
    magnitudes={"tsd": 10**3, "mill": 10**6},
    inflections="n en e s",
    below_zero="unternull minus",
    and_a_half="einhalb",
    labels="version abschnitt kapitel absatz artikel ziffer punkt abbildung tabelle anlage nr §",
    conjunction="und",
    number_words={"zwo": 2, "beide": 2, "beiden": 2, "anderthalb": 1.5}
    | {"dutzend": 12, "mittag": 12, "jahrzehnt": 10, "jahrhundert": 100},
    derivations=r"\w{2,}ig(?:e[mnrs]?)?|mal|fach\w*|er(?:n|jahren?)?|el?|ens|s?t",
    decades="er",
    o_clock="Uhr",
    hours={"halb": -30, "dreiviertel": -15, "viertel nach": 15, "viertel vor": -15},
    before_ordinals=r"d(?:er|ie|as|en|em|es)|(?:a|i|zu|vo|bei)m|zur|ins"
    r"|(?:[mdsk]?ein|ihr|unser|eur|jed|dies)(?:e[mnrs]?)?",
    inflected_ordinals=(r"(?i)(?:[mn]|des|zur|[nr]er) $", "n"),
    unread=r"(?<=\p{Ll}{3})[*_:](?=in(?:nen)?\b)",  # as in "Lehrer*innen"
)
_ENGLISH = Conventions(
    variants="en_GB",
    units=dict.fromkeys(["kph", "kmh"], "kilometer-per-hour")
    | {
        "kilo": "kilogram",
        "ton": "tonne",
        "degree": "temperature-generic",
        "lbs": "mass-pound",
    },
    magnitudes={"mn": 10**6, "mln": 10**6, "bln": 10**9},
    inflections="s",
    below_zero="belowzero below",
    and_a_half="andahalf",
    labels="version section chapter paragraph clause article figure table release step item no §",
    conjunction="and",
    number_words={"both": 2, "twice": 2, "double": 2, "dozen": 12, "decade": 10, "century": 100}
    | {"twenties": 20, "thirties": 30, "forties": 40, "fifties": 50, "sixties": 60}
    | {"seventies": 70, "eighties": 80, "nineties": 90, "nil": 0, "noon": 12},
    derivations="fold|s",
    decades="s",
    o_clock="o'clock",
    periods={"tonight": "night"},
    hours={"half past": 30, "quarter past": 15, "quarter to": -15},
    ordinal_letters=2,
    articles=("a", "an", r"[aio]|e(?!u)|u(?!ni|s|r[ai]|t)"),
)


def conventions_of(language: Language) -> Conventions:
    return {"de": _GERMAN, "en": _ENGLISH}.get(language.code, Conventions())
