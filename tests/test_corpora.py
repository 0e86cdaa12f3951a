"""Corpora as they are published, and the mistakes that people make with them."""

import csv
import gzip
import io
import json
import re
import tarfile
import tracemalloc
import zipfile
from collections import deque
from xml.sax.saxutils import escape

import pytest
import toy

from nc.corpus.formats import read_glossary, read_sides
from nc.corpus.sources import Data, Reader
from nc.corpus.tables import Side

PAIRS = [('Er sagt: "Ja, A & B".', 'He says: "Yes; A & B".'), *zip(*toy.pairs(60), strict=True)]
LANGUAGES = ["--source-language", "de", "--target-language", "en"]


def lines(side):
    return "".join(f"{pair[side]}\n" for pair in PAIRS).encode()


def table(delimiter, *header):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([header, *(pair[::-1] for pair in PAIRS)])
    return text.getvalue().encode("utf-8-sig")


def tmx(pairs=PAIRS):
    unit = (
        '<tu><tuv xml:lang="EN-GB"><seg><ph>&lt;br&gt;</ph>{1}</seg></tuv><tuv xml:lang="fr">'
        '<seg>non</seg></tuv><tuv xml:lang="de-DE"><note>x</note><seg><hi>{0}</hi></seg></tuv></tu>'
    )
    units = "\n".join(unit.format(*map(escape, pair)) for pair in pairs)
    return f'<?xml version="1.0"?><!DOCTYPE tmx SYSTEM "tmx14.dtd"><tmx><body>{units}</body></tmx>'


def segments(side, write=escape):
    return "\n".join(f'<seg id="{i}">{write(pair[side])}</seg>' for i, pair in enumerate(PAIRS))


def sgml(side):
    return f'<refset>\n<doc sysid="ref"><p>\n{segments(side, str)}\n</p></doc></refset>'.encode()


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def tarred(files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, data in files.items():
            (member := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


def parquet():
    import pyarrow.parquet

    content, rows = io.BytesIO(), [{"translation": {"de": a, "en": b}} for a, b in PAIRS]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), content)
    return content.getvalue()


OPUS = {"T.de-en.de": lines(0), "T.de-en.en": lines(1), "T.de-en.xml": b"<x/>", "README": b"Hi"}
WMT = (
    f'<dataset><doc><src lang="de"><p>{segments(0)}</p></src><ref lang="en"><p>{segments(1)}</p>'
    '</ref><hyp lang="en"><p><seg id="0">no</seg></p></hyp></doc></dataset>'
)
FILES = {
    "a.csv": lambda: table(",", "en", "de"),
    "b.csv": lambda: table(";", "Englisch", "Deutsch"),
    "a.tsv": lambda: table("\t", "English", "German"),
    "a.tmx": lambda: tmx().encode("utf-16"),
    "a.tmx.gz": lambda: gzip.compress(tmx().encode()),
    "a.xml": WMT.encode,
    "a.jsonl": lambda: "\n".join(
        json.dumps({"id": 1, "eng": b, "deu": a}) for a, b in PAIRS
    ).encode(),
    "c.csv": lambda: table(",", "English (US)", "German (Germany)"),
    "d.csv": lambda: table(",", "en_text", "de_text"),
    "e.csv": lambda: b"sep=;\r\n" + table(";", "en", "de")[3:],
    "f.csv": lambda: table(",", "en", "de").replace(b"\r\n", b"\r"),
    "a.json": lambda: FILES["a.jsonl"](),
    "b.json": lambda: json.dumps([{"en": b, "de": a} for a, b in PAIRS], indent=1).encode(),
    "a.parquet": parquet,
    "a.zip": lambda: zipped(OPUS),
    "b.zip": lambda: zipped({"x/a.tmx": tmx(), "__MACOSX/x/._a.tmx": "?"}),
    "a.tar.gz": lambda: tarred({"t/t-src.de.sgm": sgml(0), "t/t-ref.en.sgm": sgml(1)}),
    "b.tgz": lambda: tarred({"./a.de.gz": gzip.compress(lines(0)), "./a.en": lines(1)}),
}


@pytest.fixture
def prepare(cli, tmp_path):
    def run(*text, through=cli, out="c", valid=("zehn zehn\tten ten",)):
        flags = (
            []
            if "--valid-source" in text
            else ["--valid-pairs", toy.write_lines(tmp_path / "v.tsv", valid)]
        )
        result = through("prepare", *text, *flags, "--out", tmp_path / out, "--vocabulary", 330)
        return (
            result
            if through is not cli
            else [file.read_bytes() for file in sorted((tmp_path / out).glob("train.*"))]
        )

    return run


@pytest.mark.parametrize("name", FILES)
def test_each_format_prepares_to_the_same_ids(prepare, tmp_path, name):
    for file, content in {name: FILES[name](), "p.de": lines(0), "p.en": lines(1)}.items():
        (tmp_path / file).write_bytes(content)
    expected = prepare("--source", tmp_path / "p.de", "--target", tmp_path / "p.en", out="plain")
    assert prepare("--pairs", tmp_path / name, *LANGUAGES) == expected
    if name not in ("a.tsv", "b.json"):  # which, as one side, are plain lines
        assert (
            prepare("--source", tmp_path / name, "--target", tmp_path / name, *LANGUAGES, out="d")
            == expected
        )


def test_every_verb_reads_a_published_test_set(cli, trained, tmp_path):
    source, reference = tmp_path / "t.de.sgm", tmp_path / "t.xml"
    source.write_bytes(sgml(0))
    reference.write_text(WMT)
    out = cli("decode", "--system", trained, "-i", source).out
    assert out.splitlines()[1:9] == [target for _, target in PAIRS[1:9]]
    assert (
        len(
            cli(
                "score", "--system", trained, "--source", reference, "--target", reference
            ).out.splitlines()
        )
        == 61
    )
    (tmp_path / "worse.en").write_text("ten\n" * 61)
    (tmp_path / "best.en.sgm").write_bytes(sgml(1))
    flags = ["--source", source, "--reference", reference, "--out", tmp_path / "report"]
    rows = cli(
        "evaluate", *flags, "--candidates", tmp_path / "worse.en", tmp_path / "best.en.sgm"
    ).out
    assert rows.splitlines()[3].split()[1:4] == ["100.00", "+100.00", "0.001"]


def test_a_tmx_is_read_in_flat_memory(tmp_path):
    peaks = []
    for copies in (1, 20, 200):
        (tmp_path / "a.tmx").write_text(tmx(PAIRS * copies))
        tracemalloc.start()
        deque(read_sides(tmp_path / "a.tmx", [Side("source", "de"), Side("target", "en")]), 0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tmx", b'<!DOCTYPE tmx [<!ENTITY a "b">]><tmx>&a;</tmx>', "declares XML entities"),
        ("a.tmx", b"<tmx><body><tu>", "not well-formed"),
        ("a.tmx.gz", lambda: gzip.compress(b"<tmx><tu>" + b"a" * (20 << 20)), "an element of over"),
        ("a.xml", b"<html/>", "neither TMX, XLIFF nor"),
        ("a.zip", zipped({"../a.tsv": "a\tb"}), "leads out of it"),
        ("a.tgz", tarred({"/a.tsv": b"a\tb"}), "leads out of it"),
        ("a.zip", lambda: zipped({"a.tsv": bytes(101 << 20)}), "would unpack to far more"),
        ("a.zip", zipped({"a.tsv": "", "b.tsv": ""}), "holds a.tsv, b.tsv: name a file"),
        ("a.zip", zipped({"a.fr": "", "a.it": ""}), "has fr, it, not de and en"),
        ("a.zip", b"PK", "cannot read"),
        ("a.csv", b"French,Italian\na,b\n", "has French, Italian, not de and en"),
        ("a.jsonl", b'{"de": "a", "en": "b"}\n{', "line 2: expected a JSON object"),
        ("a.parquet", b"no", "cannot read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_hostile_or_ambiguous_is_refused(cli, prepare, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content() if callable(content) else content)
    assert message in prepare("--pairs", tmp_path / name, *LANGUAGES, through=cli.refuses)
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted([name, "v.tsv"])


def test_a_name_picks_among_an_archives_corpora(prepare, tmp_path):
    (tmp_path / "a.zip").write_bytes(zipped(OPUS | {"dev.de": "ja", "dev.en": "yes"}))
    assert prepare("--pairs", tmp_path / "a.zip/T.", *LANGUAGES) != prepare(
        "--pairs", tmp_path / "a.zip/dev", *LANGUAGES, out="d"
    )


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("train.de train.en valid.en valid.de", "are swapped"),
        ("train.de train.de valid.de valid.en", "training text are the same"),
        ("train.de train.en valid.en valid.en", "validation text are the same"),
        (
            "train.de shifted.en valid.de valid.en",
            "out of step from about line (39|40).: .* 1 after",
        ),
        (
            "train.de train.en valid.de valid.en train.de",
            "in the language of the validation source",
        ),
    ],
)
def test_a_mistake_in_a_corpus_is_refused(cli, prepare, tmp_path, files, message):
    data = toy.write_corpus(tmp_path, 900)
    targets = toy.pairs(900)[1]
    toy.write_lines(data / "shifted.en", [*targets[:400], "one", *targets[400:-1]])
    names = ["--source", "--target", "--valid-source", "--valid-target", "--mono"]
    flags = [
        one for flag, file in zip(names, files.split(), strict=False) for one in (flag, data / file)
    ]
    assert re.search(message, prepare(*flags, through=cli.refuses))


def test_validation_leaves_the_training_text_but_common_lines_stay(cli, tmp_path):
    data = toy.write_corpus(tmp_path, 300)
    for language, side, common in zip(("de", "en"), toy.pairs(300), ("Ja.", "Yes."), strict=True):
        toy.write_lines(data / f"valid.{language}", [*side[:20], common])
    toy.write_lines(data / "mono.en", ["Yes."] * 30 + toy.pairs(1)[1])
    report = cli("prepare", "--data", data, *LANGUAGES, "--out", tmp_path / "c").out
    assert int(re.search(r"train: .* \((\d+) in a valid", report)[1]) >= 20
    assert "mono: kept 30, dropped 1" in report


@pytest.mark.parametrize(("file", "junk"), [("ids", b"\0"), ("ids", b"\xff"), ("starts", b"\0")])
def test_a_damaged_corpus_is_noticed_and_prepared_again(cli, data, tmp_path, file, junk):
    flags = ["--recipe", data / "recipe.toml", "--data", data]
    cli("prepare", *flags, "--out", tmp_path / "c")
    whole = (path := tmp_path / f"c/train.source.{file}").read_bytes()
    path.write_bytes(whole[:800] + junk * 64 + whole[864:])
    assert "is damaged" in cli.refuses(
        "train", "direct", "--corpus", tmp_path / "c", "--out", tmp_path / "s"
    )
    assert "prepared again" in cli("prepare", *flags, "--out", tmp_path / "c").err
    assert path.read_bytes() == whole


def test_a_csv_with_one_column_is_not_told_to_be_a_csv(cli, prepare, tmp_path):
    file = toy.write_lines(tmp_path / "a.csv", ["eins", "zwei"])
    assert "expected 2 columns, found 1" in prepare("--pairs", file, through=cli.refuses)


def pairs_in(folder, name, content, source="de", target="en"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return list(read_sides(folder / name, [Side("source", source), Side("target", target)]))


def unit(**texts):
    variants = (
        f'<tuv xml:lang="{k.replace("_", "-")}"><seg>{v}</seg></tuv>' for k, v in texts.items()
    )
    return f"<tmx><body><tu>{''.join(variants)}</tu></body></tmx>"


SUITES = (
    '<dataset><doc><src lang="de"><seg id="1">ja</seg><seg id="2">nur hier</seg></src>'
    '<ref lang="en"><seg id="1">yes</seg></ref></doc>'
    '<doc testsuite="x"><src lang="de"><seg id="1">Probe</seg></src></doc></dataset>'
)
JAPANESE = '<?xml version="1.0" encoding="Shift_JIS"?>' + unit(ja="はい", en="yes")


@pytest.mark.parametrize(
    ("name", "content", "languages", "expected"),
    [
        ("a.csv", "key,source_text,target_text\nk1,ja,yes", "de en", ("ja", "yes")),
        ("a.xml", SUITES, "de en", ("ja", "yes")),
        ("a.tmx", unit(zh_TW="體", zh_CN="体", en="body"), "zh-Hans en", ("体", "body")),
        ("a.tmx", unit(zh_CN="体", zh_TW="體", en="body"), "zh-Hant en", ("體", "body")),
        ("a.tmx", JAPANESE.encode("shift_jis"), "ja en", ("はい", "yes")),
        ("a.tmx", unit(de="ja<ph>&lt;br/&gt;</ph>gut", en="yes"), "de en", ("ja gut", "yes")),
        (
            "a.zip",
            zipped({"T.de-hsb.de": "ja", "T.de-hsb.hsb": "haj", "T.de-hsb.xml": ""}),
            "de hsb",
            ("ja", "haj"),
        ),
        ("a.zip", zipped({"T.pt-pt_br.pt": "a", "T.pt-pt_br.pt_br": "b"}), "pt pt_br", ("a", "b")),
        ("a.jsonl", '{"de": "ja", "en": NaN}', "de en", ("ja", "")),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 12 else "",
)
def test_the_sides_are_those_that_were_asked_for(tmp_path, name, content, languages, expected):
    assert pairs_in(tmp_path, name, content, *languages.split()) == [expected]


def test_a_less_than_sign_is_text_in_sgml(tmp_path):
    file = toy.write_lines(tmp_path / "a.sgm", ['<seg id="1">a <b then</seg>', "<seg>c</seg>"])
    assert list(read_sides(file, [Side("source", "en")])) == [("a <b then",), ("c",)]


def test_a_glossary_may_open_with_words_that_are_language_codes(tmp_path):
    file = toy.write_lines(tmp_path / "a.tsv", ["es\tit", "Hund\tdog"])
    sides = [Side("source", "de"), Side("target", "en")]
    assert read_glossary(file, sides) == {"es": "it", "Hund": "dog"}


def test_a_download_is_read_by_the_ending_before_its_query(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "urllib.request.urlretrieve", lambda _, to: to.write_bytes(FILES["a.jsonl"]())
    )
    url = "https://example.org/a.jsonl?download=true"
    data = Data.parse({"source_language": "de", "target_language": "en", "train": {"pairs": url}})
    assert list(Reader(data, tmp_path).pairs(data.train, "train")) == PAIRS


def test_a_stretch_that_is_out_of_step_is_left_out(cli, tmp_path):
    data, targets = toy.write_corpus(tmp_path, 3000), toy.pairs(3000)[1]
    shifted = [*targets[:1030], "one", *targets[1030:1229], *targets[1230:]]
    toy.write_lines(data / "train.en", shifted)
    result = cli("prepare", "--data", data, *LANGUAGES, "--out", tmp_path / "c")
    first, last = map(int, re.search(r"lines (\d+) to (\d+) .* left out", result.err).groups())
    assert 1015 < first <= 1031
    assert 1230 <= last < 1245
    assert f"{last - first + 1} out of step" in result.out
