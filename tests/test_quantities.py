"""Reading, comparing and writing quantities. No model takes part."""

from decimal import Decimal

import pytest
import toy

from nc.documents.guessing import guessed
from nc.protection.notation import Notation
from nc.protection.quantities import read_quantities
from nc.text.languages import Language


@pytest.mark.parametrize(
    ("language", "text", "value", "unit"),
    [
        ("de", "1.250,75 €", "1250.75", "EUR"),
        ("de", "1 250,75 CHF", "1250.75", "CHF"),
        ("de", "3 Mio. Euro", "3e6", "EUR"),
        ("de", "1,5 Milliarden Dollar", "1.5e9", "USD"),
        ("de", "zweihundertfünfzig Kilometern", "250", "kilometer"),
        ("de", "-5 °C", "-5", "celsius"),
        ("en", "£2.5bn", "2.5e9", "GBP"),
        ("en", "two hundred and forty-three miles", "243", "length-mile"),
        ("en", "58 per cent", "58", "percent"),
        ("fr", "quatre-vingt-dix-sept euros", "97", "EUR"),
        ("fr", "2,5 milliards", "2.5e9", None),
        ("es", "doscientos cincuenta kilómetros", "250", "kilometer"),
        ("ru", "5 тыс. км", "5000", "kilometer"),
        ("zh", "5千万", "5e7", None),
        ("hi", "5 लाख", "5e5", None),
        ("zh", "3万公里", "30000", "kilometer"),
    ],
)
def test_a_quantity_is_read_whole(language, text, value, unit):
    [one] = read_quantities(text, Notation(Language.named(language)))
    assert (one.value, next(iter(one.units), None)) == (Decimal(value), unit)
    assert (one.start, one.end) == (0, len(text))


def fault(languages, source, translation):
    protector = toy.protector(*languages.split("-"))
    [slot] = toy.layout(protector, guessed(source)).slots
    return protector.checker.check(slot.part, translation).fault


@pytest.mark.parametrize(
    ("languages", "source", "right", "wrong"),
    [
        ("de-en", "Es endete 4:0.", "It ended 4-0.", "It ended 4-1."),
        ("de-en", "In den 1990er Jahren.", "In the 1990s.", "In the 1980s."),
        ("de-en", "Es sind 58%.", "It is 58 percent.", "It is 58."),
        ("en-de", "It is 58%.", "Es sind 58 %.", "Es sind 58 Euro."),
        ("en-de", "Come at 2 p.m.", "Komm um 14.00 Uhr.", "Komm um 2 Uhr."),
        ("en-de", "Come at 6:30 pm.", "Komm abends um 6:30 Uhr.", "Komm um 6:30 Uhr."),
        ("de-en", "Komm um 06:15 Uhr.", "Come at 6:15 a.m.", "Come at 6:15 p.m."),
        ("de-en", "Komm um halb acht.", "Come at half past seven.", "Come at eight."),
        ("de-en", "Es sind 3 Mio. Euro.", "It is €3m.", "It is 3 euros."),
        ("de-en", "Es sind 2 Billionen.", "It is 2 trillion.", "It is 2 billion."),
        ("en-de", "It is $5 million.", "Es sind fünf Millionen Dollar.", "Es sind 5 $ Millionen."),
        ("de-en", "Es sind 5 bis 10 Euro.", "It is €5 to €10.", "It is $5 to $10."),
        ("de-en", "Es sind 5 Kilometer.", "It is five km.", "It is 5 miles."),
        ("de-en", "Er ist 20 Jahre alt.", "He is 20.", "He is 20 days old."),
        ("de-en", "Es sind 1.500 Leute.", "It is 1,500 people.", "It is 1.500 people."),
        ("de-en", "Ich habe siebenundvierzig.", "I have 47.", "I have seventy-four."),
        ("de-en", "Ich habe sieben Hunde.", "I have 7 dogs.", "I have six dogs."),
        ("de-en", "Ich habe 64 Hunde.", "I have 64 dogs.", "I have 64 dogs and 64 cats."),
        ("de-en", "Das ist das 3. Haus.", "It's the third house.", "It's the 3 houses."),
        ("de-en", "Er kam am 3. Mai.", "He came on May 3.", "He came on May 3th."),
        ("de-en", "Er kam am 14.03.2025.", "He came on March 14, 2025.", "He came on 14.04.2025."),
        ("de-en", "Gute Nacht!", "Good night!", "Good night, 8!"),
        ("de-en", "Achtung, Hund!", "Beware of the dog!", "8 dogs!"),
        ("de-en", "Ein dreijähriges Kind.", "A 3-year-old child.", "A 4-year-old child."),
        ("en-de", "I use Python 3.10.", "Ich nutze Python 3.10.", "Ich nutze Python 3,10."),
        ("en-de", "It rose by 2.5 points.", "Es stieg um 2,5 Punkte.", "Es stieg um 25 Punkte."),
        ("de-en", "Nimm Version 2.100.", "Take version 2.100.", "Take version 2,100."),
        ("de-en", "Der Auftrag 48213 kam.", "Order 48213 came.", "Order 48,213 came."),
        ("de-en", "Es sind minus 17 Grad.", "It is 17 degrees below zero.", "It is 17 degrees."),
        ("en-de", "I have -$50.", "Ich habe -50 $.", "Ich habe 50 $."),
        ("de-en", "Komm um 11 Uhr nachts.", "Come at 11 p.m.", "Come at 11:00."),
        ("de-en", "Komm abends um 7 Uhr.", "Come at 7:00 tonight.", "Come at 7:00."),
        ("de-en", "Komm Weihnachten um 9 Uhr.", "Come at 9 a.m.", "Come at 9 p.m."),
        ("en-de", "Come from 6 to 8 pm.", "Komm von 18 bis 20 Uhr.", "Komm von 6 bis 20 Uhr."),
        ("de-en", "Komm um halb 8.", "Come at 7:30.", "Come at 8."),
        ("de-en", "Warte zweieinhalb Stunden.", "Wait two and a half hours.", "Wait two hours."),
        ("de-en", "Ich kam siebzehnmal.", "I came 17 times.", "I came thirteen times."),
        ("en-de", "He is the thirteenth.", "Er ist der 13. Gast.", "Er ist der dreißigste."),
        ("de-en", "Es endete 3:2.", "It ended three to two.", "It ended three2."),
        ("de-en", "Ruf 555 123 456 an.", "Call 555 123 456.", "Call 555,123,456."),
        ("de-en", "Ruf 555 737 2277 an.", "Call 555 737 2277.", "Call 555,737 2277."),
        ("de-en", "Komm um 13:00 Uhr.", "Come at 1 p.m.", "Come at 13:00 a.m."),
        ("de-en", "Nimm zwei Drittel.", "Take two thirds.", "Take five thirds."),
        ("de-en", "Komm innerhalb 3 Tagen.", "Come within 3 days.", "Come at 2:30."),
        ("de-dsb", "Es sind dreißig Tage.", "Jo tśiźasća dnjow.", "Jo 40 dnjow."),
        ("de-en", "Er starb 44 v. Chr.", "He died in 44 BC.", "He died at 44 V."),
        ("de-en", "Es sind -5 Grad.", "It is minus 5 degrees.", "It is 5 degrees."),
    ],
)
def test_values_are_compared_and_not_spellings(languages, source, right, wrong):
    assert fault(languages, source, right) == ""
    assert fault(languages, source, wrong)


@pytest.mark.parametrize(
    ("languages", "source", "expected"),
    [
        ("de-en", "1.250,75 €", "€1,250.75"),
        ("de-en", "250 000 €", "€250,000"),
        ("de-en", "3 Mio. Euro", "3 million euros"),
        ("de-en", "EUR 15,50", "15.50 EUR"),
        ("de-en", "-1.250,50 €", "-€1,250.50"),
        ("de-en", "3 Mio. €", "€3 million"),
        ("de-en", "50 Tsd. Euro", "50,000 euros"),
        ("de-en", "–12 Grad", "-12 degrees"),
        ("en-de", "R$1,500", "1.500 R$"),
        ("de-en", "23 %", "23%"),
        ("de-en", "siebenundvierzig", "forty-seven"),
        ("de-en", "19.30 Uhr", "19:30"),
        ("de-en", "14.03.2025", "14.03.2025"),
        ("de-en", "Version 2.100", "2.100"),
        ("en-de", "£2.5bn", "2,5 Milliarden £"),
        ("en-de", "6:30 p.m", "18:30 Uhr"),
        ("en-de", "12 am", "0:00 Uhr"),
        ("en-de", "30 miles", "30 Meilen"),
        ("en-de", "section 2.1", "2.1"),
        ("en-fr", "12,000", "12\u202f000"),
        ("en-fr", "21st", "vingt-et-unième"),
        ("en-zh", "3 million", "300万"),
        ("de-target", "1,5", "1,5"),
    ],
)
def test_a_forced_quantity_keeps_its_value_and_unit(languages, source, expected):
    [slot] = toy.layout(toy.protector(*languages.split("-")), guessed(f"xx {source}")).slots
    assert [span.with_unit for span in slot.part.spans] == [expected]


@pytest.mark.parametrize(
    ("source", "hypothesis", "expected"),
    [
        ("Er kam vor 137 Jahren.", "He came {0} years ago.", "He came 137 years ago."),
        ("Er kam vor 137 Jahren.", "He came {0} days ago.", "He came 137 years ago."),
        ("Es kostet 19,99 €.", "It costs ${0}.", "It costs €19.99."),
        ("Ich habe 481.", "I have {0} dollars.", "I have 481."),
        ("Komm um 06:15 Uhr her.", "Come at {0} p.m. here.", "Come at 06:15 here."),
        ("Gib %s an %d.", "Give {1} the {0}.", "Give %s the %d."),
        ("Gib %1$s an %2$d.", "Give {1} the {0}.", "Give %2$d the %1$s."),
    ],
)
def test_a_span_takes_its_placeholders_place_and_mends_its_unit(source, hypothesis, expected):
    protector = toy.protector("de", "en")
    [slot] = toy.layout(protector, guessed(source)).slots
    chosen = protector.placeholders.choose(slot.part)
    text = hypothesis.format(*(one.target for one in chosen))
    placement = protector.placeholders.filled(slot.part, chosen, text)
    assert placement.text == expected
    assert all(one.target[1] > one.target[0] for one in placement.anchors)
