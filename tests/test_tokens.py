"""What is copied, what is markup, and where tags return. No model's wording matters."""

import pytest
import toy

from nc.decoding.protected import Protector
from nc.documents.guessing import guessed, plain
from nc.protection.layout import Placement
from nc.protection.placeholders import Placeholder
from nc.protection.restoring import restored
from nc.text.languages import Language
from nc.text.segment import Tag, Verbatim
from nc.text.splitting import UsualLength


def parts(line, read=guessed):
    return [slot.part for slot in toy.layout(toy.protector("de", "en"), read(line)).slots]


@pytest.mark.parametrize(
    "code",
    [
        *("%n", "%<name>s", "%#@books@", "%(name)s", "{first name}", "{{ user }}", "${x}", "$var"),
        *("<%=x%>", "@@a@@", "__init__", ":name", "\\textbf{x}", "C++", "--verbose", "-v", "a<b"),
        *("\\\\server\\team\\a.txt", "%APPDATA%\\temp", "~/a/b", "docs/a.md", "main.c", "zeit.de"),
        *("a.b@example.org", "https://example.org/a_(b)", "14c", "A-48213-XZ", "10²", "iPhone"),
        *("+49 (0)40 555 01 99", "(040) 555 01 99", "555-123-4567", "print()", ":heart:"),
        *("<%= user %>", "__NAME__"),
    ],
)
def test_what_is_no_word_is_copied_whole(code):
    [part] = parts(f"Nimm „{code}“, bitte.", plain)
    assert [span.source for span in part.spans] == [code]
    assert not part.spans[0].is_quantity


@pytest.mark.parametrize(
    "word",
    [
        "z.B.",
        "und/oder",
        "E-Mail",
        "geht's",
        "Ein- und",
        "Dipl.-Ing.",
        "ja,gut",
        "so...nun",
        'so:"Nun',
    ],
)
def test_prose_is_left_to_the_model(word):
    assert [part.spans for part in parts(f"Das ist {word} hier.")] == [()]


@pytest.mark.parametrize("symbol", ["µg", "μm", "nm", "Nm", "dpi", "Å"])
def test_a_symbol_after_a_number_is_copied(symbol):
    [part] = parts(f"Nimm 5 {symbol}, bitte.")
    assert [span.source for span in part.spans] == [f"5 {symbol}"]


@pytest.mark.parametrize("word", ["an", "zu", "Uhus", "v. Chr."])
def test_a_word_after_a_number_is_not(word):
    assert [span.source for part in parts(f"Es kamen 44 {word}") for span in part.spans] == ["44"]


@pytest.mark.parametrize("sign", ["<3", ":/", ";-)", "^^", "👩🏽‍🚀", "[2]", "<sup>1</sup>"])
def test_a_sign_is_no_part_of_its_sentence(sign):
    space = "" if sign[0] == "[" or "sup" in sign else " "
    assert [part.source for part in parts(f"Es regnet{space}{sign} heute.")] == ["Es regnet heute."]


@pytest.mark.parametrize(
    ("line", "items"),
    [
        ("<Bitte Namen eintragen>", []),
        ("a<b und c>d", []),
        ("3 * 4 und 5 * 6", []),
        ("Siehe [oben] und a_b_c.", []),
        ("a <color=red>b</color>", ["<color=red>", "</color>"]),
        ("a [b]c[/b] __d__", ["[b]", "[/b]", "__", "__"]),
        ("&lt;p&gt;a&lt;/p&gt;", ["&lt;p&gt;", "&lt;/p&gt;"]),
        ("[`a`](b.md)\\nC", ["[", "`a`", "](b.md)", "\\n"]),
        ("{n, plural, one {# a} other {{x}}}", ["{n, plural, one {", "#", "} other {", "}}"]),
    ],
)
def test_markup_is_guessed_cautiously(line, items):
    pieces = guessed(line).pieces
    assert [one.code for one in pieces if not isinstance(one, str)] == items
    assert "".join(map(str, pieces)) == line


@pytest.mark.parametrize(
    "element",
    [
        '<span translate="no">Die Zeit</span>',
        '<xliff:g id="a">Hund</xliff:g>',
        '<mrk mtype="protected">Hund</mrk>',
        "<code>Hund</code>",
    ],
)
def test_what_is_marked_as_untranslated_is_one_item(element):
    assert Verbatim(element) in guessed(f"Ich lese {element} gern.").pieces


@pytest.mark.parametrize(
    "line", ["<button>Ja</button><button>Nein</button>", "<a>Ja</a> <a>Nein</a>", "Ja\nNein"]
)
def test_what_is_laid_out_apart_is_translated_alone(line):
    assert [part.source for part in parts(line)] == ["Ja", "Nein"]


def test_plain_lines_have_no_markup():
    assert [one for one in plain("<b>a</b>\n*b*").pieces if one != str(one)] == [Tag("\n", "break")]


@pytest.mark.parametrize(
    ("line", "translation", "expected"),
    [
        ("Anna sah <b>Peter</b>.", "Peter was seen by Anna.", "<b>Peter</b> was seen by Anna."),
        ("Nimm <i>47</i> mit.", "Take forty-seven.", "Take <i>forty-seven</i>."),
        ("Nimm <b>3</b> Mio. Euro.", "Take €3m.", "Take <b>€3m</b>."),
        ("Anna sah <b>Peter Meier.", "Anna saw Peter Meier.", "Anna saw <b>Peter Meier."),
    ],
)
def test_tags_follow_their_words(line, translation, expected):
    protector = toy.protector("de", "en")
    layout = toy.layout(protector, guessed(line))
    [slot] = layout.slots
    placement = protector.checker.check(slot.part, translation)
    text = restored(slot, placement, protector.model)
    assert "".join(map(str, layout.skeleton.pieces(text))) == expected


def test_a_capital_that_the_vocabulary_lacks_is_read_small_and_comes_back():
    letters = toy.letters("abcdefghijklmnopqrstuvwxyzöABCDEFGHIJKLMNOPQRSTUVWXYZ.▁")
    model = toy.random_model("direct", letters, letters)
    protector = Protector(model, Language.named("de"), Language.named("en"), UsualLength())
    [slot] = toy.layout(protector, guessed("Özil mag Österreich.")).slots
    assert (slot.part.source, slot.part.spans) == ("özil mag österreich.", ())
    assert restored(slot, Placement("özil likes Austria."), model) == "Özil likes Austria."


def test_a_placeholder_in_brackets_is_demanded_without_a_space():
    letters = toy.letters([*"abcdefghijklmnopqrstuvwxyz0123456789().▁", "▁3"])
    model = toy.random_model("direct", letters, letters)
    protector = Protector(model, Language.named("de"), Language.named("en"), UsualLength())
    protector.placeholders._by_kind["number"] = [Placeholder("3", "3", len(letters) - 1)]
    parts = (toy.layout(protector, guessed(line)).slots[0].part for line in ("a 81 b", "a (81) b"))
    tokens = [protector.placeholders.choose(part)[0].token for part in parts]
    assert [letters.pieces[token] for token in tokens] == ["▁3", "3"]
