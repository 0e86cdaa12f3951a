"""Each format's reader and writer, with a translator that writes its text in capitals."""

import gettext
import gzip
import io
import json
import re
import zipfile
from xml.etree import ElementTree

import docx
import polib
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st
from test_fuzzing import mutations

import nc
from nc import limits
from nc.documents.document import DOUBT, Document
from nc.documents.formats import format_of, read_document
from nc.text.languages import Language
from nc.text.segment import Item


def rewritten(path, content, change=str.upper, target="en", doubts=False):
    """The file with `change` done to its text, and each passage as the model would get it."""
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    document = Document(Language.named("de"), Language.named(target))
    kind = "paragraphs" if path.suffix == ".txt" else format_of(path, path, None)
    written = read_document(path, kind, document)
    for passage in document.passages:
        pieces = passage.segment.pieces
        passage.translation = [change(one) if isinstance(one, str) else one for one in pieces]
        passage.is_doubtful = doubts
    read = (one.segment.pieces for one in document.passages)
    return written(), ["".join("¤" if isinstance(p, Item) else p for p in one) for one in read]


@pytest.fixture
def upper(tmp_path):
    def translate(ending, content, **how):
        return rewritten(tmp_path / f"a.{ending}", content, **how)[0].decode()

    return translate


# What is to be translated stands «so».
SAMPLES = {
    "html": """<!DOCTYPE html><html><head><title>«Mein Haus»</title>
<meta name="description" content="«Ein Haus»"><meta name="author" content="Eva">
<script>if (a < b) { c = "<p>Hund</p>"; }</script><style>p { color: red }</style></head>
<body><!-- bleibt
 hier --><p class=a>«Ich habe» <a href="/b?c=1&amp;d"
   title='«Die Hilfe»'>«ein Auto»</a> «gekauft» &amp; <code>make test</code>.
<p translate="no">Mein <b>Konto</b> <i translate="yes">«doch»</i>
<ul><li class="notranslate">Eins<li>«Zwei» <q lang="fr">bonjour</q></ul>
<img src=a.png alt="«Ein Hund»"><input type=submit value="«Senden»"><input value="Eva">
<table><tr><td>«Zelle»</td></tr></table><pre>git commit</pre></body></html>""",
    "md": """---
title: «Meine Anleitung»
layout: default
---
# «Erste Schritte» {#anker}

> [!NOTE]
> «Das ist» **«sehr» _«gut»_** «und» ~~«alt»~~[^1].

1. «Lies» [«das Buch»](a_(b).md "«Der Titel»") «mit» `make test` «und» <https://example.org/a>.
2. ![«Ein Hund»](hund.png) <kbd>Strg</kbd> \\* $x_i$

```sh
echo hund
```

    eingerückt

| «Name» | «Sinn» |
|---|---|
| `a\\|b` | «Der Hund» |

<div title="«Kasten»">«Im Kasten»

«und danach»
</div>

[^1]: «Die Fußnote».

[buch]: https://example.org/buch '«Das Buch»'
""".replace("Fußnote", "Notiz"),
    "srt": """1
00:00:01,000 --> 00:00:03,500 X1:10
{\\an8}<i>«Wo ist»</i>
<i>«der Hund»?</i>

2
00:00:04,000 --> 00:00:06,000
- «Er ist» <font color="red">«hier»</font>.
- «Gut».
""",
    "vtt": """WEBVTT - Titel

NOTE bleibt hier

STYLE
::cue { color: red }

anfang
00:01.000 --> 00:03.500 line:0 align:start
<v Eva>«Hund» &amp; «Katze».
""",
    "json": """{"a": "«Er sagte» \\"«ja»\\".\\n«Gut»",
 "b": ["«Eins»", 1.50, true, {"c": "<b>«Zwei»</b>"}],
 "@a": {"description": "bleibt"}, "d": {"message": "«Drei»", "description": "«Vier»"},
 "e": "{n, plural, one {# «Buch»} other {# «Bücher»}}"}""",
    "arb": '{"a": {"message": "«Eins» &amp; «zwei»", "description": "bleibt"}}',
    "htm": """<table><tr><td translate="no">Eva<tr><td>«Zelle»</table>
<p>{% if a %}«Ja»{% else %}«Nein»{% endif %} <?php echo $a->b; ?> «ist da»
<p><i class="material-icons">home</i> {n, plural, =0 {«Nichts»} other {«Viele»}}""",
    "markdown": """+++
title = "«Haus»"
slug = "haus"
+++
«Text» [«Haus»]({{ site.url }}/a)

[TOC]

!!! note "«Achtung»"
    «Erster».

    «Zweiter».

!!! tip
    «Dritter».

{% highlight python %}
haus = 1

print(haus)
{% endhighlight %}

$$
a = b
$$

<div translate="no">

Mein Konto

</div>

> <p>«Zitat»</p>
""",
    "txt": "«Guten Tag»,\n\n  - «eins»\n  - «zwei»\n\n> «Kommst du»?\n",
}


@pytest.mark.parametrize("ending", SAMPLES)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_only_the_text_changes(tmp_path, ending, newline, encoding):
    sample, path = SAMPLES[ending].replace("\n", newline), tmp_path / f"a.{ending}"
    source = re.sub("[«»]", "", sample).encode(encoding)
    expected = re.sub("«(.*?)»", lambda text: text[1].upper(), sample).encode(encoding)
    assert rewritten(path, source)[0].decode(encoding) == expected.decode(encoding)
    assert rewritten(path, source, str)[0] == source


@pytest.mark.parametrize(
    ("ending", "content"),
    [
        ("html", "<p>Ich habe ein\n   Auto gekauft.</p>"),
        ("html", "<p>Ich habe ein<br>Auto gekauft.</p>"),
        ("md", "> Ich habe ein\n> Auto gekauft."),
        ("srt", "1\n00:00:01,000 --> 00:00:02,000\nIch habe ein\nAuto gekauft.\n"),
        (
            "vtt",
            "WEBVTT\n\n00:01.000 --> 00:02.000\nIch habe\n\n00:02.100 --> 00:03.000\n"
            "ein Auto gekauft.\n",
        ),
        ("json", '["Ich habe ein Auto\\ngekauft."]'),
        ("txt", "> Ich habe ein Auto\n> gekauft."),
    ],
)
def test_a_sentence_is_whole_across_lines(tmp_path, ending, content):
    written, read = rewritten(tmp_path / f"a.{ending}", content)
    assert read == ["Ich habe ein Auto gekauft."]
    assert re.findall(r"\w+", written.decode().upper()) == re.findall(r"\w+", content.upper())


def test_the_line_break_that_ends_a_text_is_no_part_of_its_sentence(tmp_path):
    assert rewritten(tmp_path / "a.html", "<td>Ich habe\n")[1] == ["Ich habe"]


def test_no_cue_is_lost_to_a_short_translation(upper):
    cues = "1\n00:00:01,000 --> 00:00:02,000\n{}\n\n2\n00:00:02,000 --> 00:00:03,000\n{}\n"
    found = upper("srt", cues.format("Ruf sie", "an."), change=lambda text: text.strip()[:1])
    assert found == cues.format("Ra", "…")


def test_a_mail_is_wrapped_again_and_keeps_its_short_lines(upper):
    mail = "Das ist eine lange Zeile, die hier am Rand des\nBlattes endet.\n\nViele Grüße\nEva\n"
    lines = upper("txt", mail, change=lambda text: f"{text} {text}").splitlines()
    assert max(map(len, lines)) <= 46
    assert lines[-2:] == ["Viele Grüße Viele Grüße", "Eva Eva"]


@pytest.mark.parametrize(
    ("ending", "content", "expected"),
    [
        ("html", "<p title=a>a</p>", '<p title="3. &lt;i&gt;*&quot;">3. &lt;i&gt;*"</p>'),
        ("md", "a", '3\\. \\<i>\\*"'),
        ("md", "---\ntitle: a\n---\n", '---\ntitle: 3. <i>*"\n---\n'),
        ("json", '"a"', '"3. <i>*\\""'),
    ],
)
def test_a_translation_stays_text(upper, ending, content, expected):
    assert upper(ending, content, change=lambda text: text and '3. <i>*"') == expected


def test_language_marks_follow(upper):
    assert upper("html", '<html lang="de-DE"><p>a') == '<html lang="en"><p>A'
    assert upper("md", "---\nlang: de\n---\n") == "---\nlang: en\n---\n"
    assert upper("json", '{"@@locale": "de"}') == '{"@@locale": "en"}'
    assert upper("vtt", "WEBVTT\nLanguage: de\n") == "WEBVTT\nLanguage: en\n"


def test_a_link_that_is_named_by_its_text_keeps_its_definition(upper):
    assert upper("md", "[buch] da\n\n[buch]: a.md") == "[BUCH][buch] DA\n\n[buch]: a.md"


def test_a_declared_encoding_stays(tmp_path):
    page = '<meta charset="iso-8859-1"><p>schön</p>'
    written, _ = rewritten(tmp_path / "a.html", page.encode("latin-1"), lambda text: f"{text}я")
    assert written == page.replace("ön", "ön&#1103;").encode("latin-1")


def test_icu_plurals_get_the_targets_forms(upper):
    found = upper("json", '"{n, plural, one {a} other {b}}"', target="ru")
    assert found == '"{n, plural, one {A} few {B} many {B} other {B}}"'


XLIFF_1 = """<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">
<file source-language="de"><body>
<trans-unit id="1"><source>a <g id="1">b</g> <ph id="2">&lt;br&gt;</ph></source><target/>
</trans-unit>
<trans-unit id="2"><source>a</source><target state="final">kept</target></trans-unit>
<group translate="no"><trans-unit id="3"><source>a</source></trans-unit></group>
<trans-unit id="4">
  <source><![CDATA[<i>a</i>]]> <mrk mtype="protected">b</mrk></source>
  <note>c</note>
</trans-unit>
<trans-unit id="5"><source>a</source><target state="new">a</target></trans-unit>
</body></file></xliff>"""
XLIFF_2 = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="de">
<file id="f"><unit id="1"><originalData><data id="d">b</data></originalData>
<segment><source>a <pc id="1">b</pc> <mrk id="m" translate="no">c</mrk></source></segment>
<segment state="final"><source>d</source><target>kept</target></segment></unit></file></xliff>"""


def test_xliff_1_gets_its_empty_targets_filled_and_marked(upper):
    review = 'state="needs-review-translation" state-qualifier="mt-suggestion"'
    first = f'<target {review}>A <g id="1">B</g> <ph id="2">&lt;br&gt;</ph></target>'
    fourth = f'<target {review}>&lt;i&gt;A&lt;/i&gt; <mrk mtype="protected">b</mrk></target>'
    assert upper("xlf", XLIFF_1) == (
        XLIFF_1.replace("<target/>", first)
        .replace("\n  <note>", f"\n  {fourth}\n  <note>")
        .replace('state="new">a', f"{review}>A")
        .replace('"de"', '"de" target-language="en"')
    )
    units = ElementTree.fromstring(upper("xlf", XLIFF_1, doubts=True)).findall(".//{*}trans-unit")
    assert [DOUBT in "".join(one.itertext()) for one in units] == [True, False, False, True, True]


def test_xliff_2_too(upper):
    root = ElementTree.fromstring(upper("xlf", XLIFF_2, doubts=True))
    unit = root.find(".//{*}unit")
    assert root.get("trgLang") == "en"
    assert [one.tag.partition("}")[2] for one in unit][:2] == ["notes", "originalData"]
    segments = [(s.get("state"), "".join(s.find("{*}target").itertext())) for s in unit[2:]]
    assert segments == [("translated", "A B c"), ("final", "kept")]


PO = """msgid ""
msgstr ""
"Content-Type: text/plain; charset=CHARSET\\n"
"Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;\\n"

#: a.py:1
#, c-format
msgid "Ein Hund"
msgid_plural "%d Hunde"
msgstr[0] ""
msgstr[1] ""

msgctxt "menu"
msgid "Da&tei"
msgstr ""

msgid "Bleibt"
msgstr "Stays"

#~ msgid "Alt"
#~ msgstr ""
"""


@pytest.mark.parametrize(
    ("target", "forms"),
    [("en", ["EIN HUND", "%d HUNDE"]), ("ru", ["%d HUNDE"] * 3), ("ja", ["%d HUNDE"])],
)
def test_po_gets_fuzzy_messages_in_the_targets_plural_forms(upper, target, forms):
    catalogue = polib.pofile(upper("pot", PO, target=target, doubts=True))
    plural, menu, kept, obsolete = catalogue
    assert list(plural.msgstr_plural.values()) == forms
    assert (plural.flags, plural.tcomment) == (["fuzzy", "c-format"], DOUBT)
    assert (menu.msgstr, menu.fuzzy, kept.msgstr, kept.fuzzy) == ("DA&TEI", True, "Stays", False)
    assert (obsolete.msgstr, catalogue.metadata["Language"]) == ("", target)
    rule = gettext.c2py(re.search("plural=([^;]+)", catalogue.metadata["Plural-Forms"])[1])
    assert len(set(map(rule, range(30)))) == len(forms)


def word_file():
    document = docx.Document()
    paragraph = document.add_paragraph("Ich ha")
    paragraph.add_run("be ein ")
    paragraph.add_run("neues").bold = True
    paragraph.add_run(" Auto.\tJa")
    document.add_table(1, 1).cell(0, 0).text = "Zelle"
    document.sections[0].header.paragraphs[0].text = "Kopf"
    document.add_paragraph("make test", document.styles.add_style("Source Code", 1))
    document.save(file := io.BytesIO())
    return file.getvalue()


def test_words_runs_are_one_sentence_and_keep_their_looks(tmp_path):
    written, read = rewritten(tmp_path / "a.docx", word_file())
    assert sorted(read) == ["Ich habe ein ¤neues¤ Auto.¤Ja", "Kopf", "Zelle"]
    document = docx.Document(io.BytesIO(written))
    first, code = document.paragraphs
    assert (first.text, code.text) == ("ICH HABE EIN NEUES AUTO.\tJA", "make test")
    assert [run.text for run in first.runs if run.bold] == ["NEUES"]
    assert document.tables[0].cell(0, 0).text == "ZELLE"
    assert document.sections[0].header.paragraphs[0].text == "KOPF"


def zipped(**members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


FRENCH = "Le chien dort dans le jardin depuis ce matin.\n\nNous allons au cinéma avec nos amis."


@pytest.mark.parametrize(
    ("name", "content", "output", "cause"),
    [
        ("a.pdf", "%PDF-1.4", "b.pdf", "PDF is no format that we write"),
        ("a.odt", "", "b.txt", "ODT is no format"),
        ("a.html", "%PDF-1.4", "b.html", "it is a PDF file"),
        ("a.tmx", "<tmx/>", "b.tmx", "would be no TMX file"),
        ("a.md", "a", "b.docx", "would be no DOCX file"),
        ("a.docx", word_file()[:900], "b.docx", "damaged"),
        ("a.docx", b"\xd0\xcf\x11\xe0", "b.docx", "password"),
        ("a.docx", zipped(a="0" * 2_000_000), "b.docx", "unpacks to over"),
        ("a.xlf", XLIFF_1[:200], "b.xlf", "not well-formed"),
        ("a.xlf", '<!DOCTYPE a [<!ENTITY b "c">]><xliff>&b;</xliff>', "b.xlf", "entities"),
        ("a.xlf", "<xliff>" * 200, "b.xlf", "100 deep"),
        ("a.xlf", XLIFF_2.replace('"de"', '"de" trgLang="fr"'), "b.xlf", "into French"),
        ("a.html", '<html lang="en">', "b.html", "other direction"),
        ("a.md", FRENCH, "b.md", "seems to be in French"),
        ("a.html", "<p>a <a href='", "b.html", "never closed"),
        ("a.po", 'msgid "a\nmsgstr ""', "b.po", "line 1"),
        ("a.json", '{"a": ', "b.json", "not valid JSON"),
        ("a.srt", "1\n00:00:01,000 --> 00:00:02,000\nä".encode("cp1252"), "b.srt", "--encoding"),
        ("a.vtt", "1\n00:01.000 --> 00:02.000\na", "b.vtt", "WEBVTT"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_file_is_refused_with_its_cause(cli, monkeypatch, tmp_path, name, content, output, cause):
    monkeypatch.setattr(limits, "DOCUMENT_BYTES", 1 << 20)
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    (tmp_path / output).write_text("earlier")
    assert cause in cli.refuses("decode", "-i", tmp_path / name, "-o", tmp_path / output)
    assert (tmp_path / output).read_text() == "earlier"


MUTATED = {ending: text.encode() for ending, text in SAMPLES.items()}
MUTATED |= {"xlf": XLIFF_1.encode(), "xliff": XLIFF_2.encode(), "po": PO.encode()}


@pytest.mark.parametrize("ending", [*MUTATED, "docx"])
@given(draws=st.data())
def test_a_mutated_file_gives_a_result_or_one_line(tmp_path_factory, ending, draws):
    content = draws.draw(mutations([MUTATED.get(ending) or WORD_FILE]))
    try:
        written, _ = rewritten(tmp_path_factory.getbasetemp() / f"mutated.{ending}", content)
    except nc.Error as error:
        assert str(error)
    else:
        assert written or not content


WORD_FILE = word_file()


def test_the_command_and_python_translate_a_file_alike(cli, bundled, tmp_path):
    source = tmp_path / "de.json.gz"
    source.write_bytes(gzip.compress(b'{"a": "Der Hund hat <b>1.500</b> Freunde. ", "b": "2,5"}'))
    terms = toy.write_lines(tmp_path / "terms.tsv", ["Hund\thound"])
    result = cli("decode", "-i", source, "--glossary", terms)
    summary = bundled.translate_file(source, tmp_path / "en.json", glossary=str(terms))
    assert result.out == (tmp_path / "en.json").read_text()
    assert f"{summary.doubtful} of 2 passages" in result.err
    found = json.loads(result.out)
    assert re.fullmatch(r".*hound.*<b>1,500</b>.*\. ", found["a"])
    assert found["b"] == "2.5"
    assert "also an input" in cli.refuses("decode", "-i", source, "-o", source)


def test_flags_override_a_files_ending_and_its_language(cli, tmp_path):
    source = toy.write_lines(tmp_path / "a.md", [FRENCH])
    assert "--input-format lines" in cli.refuses("decode", "-i", source, "--format", "jsonl")
    assert "3 lines" in cli("decode", "-i", source, "--input-format", "lines").err
    assert "2 passages" in cli("decode", "-i", source, "--any-language").err
