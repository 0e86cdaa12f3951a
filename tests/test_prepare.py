import functools
import gzip
import http.server
import json
import threading

import numpy as np
import pytest
import toy

from nc.corpus.prepared import Corpus

SOURCES, TARGETS = toy.pairs(200)


def texts(folder, side, split="train"):
    corpus = Corpus(folder)
    sentences = corpus.sentences(split, side)
    rows = sentences.padded(np.arange(len(sentences))).ids.tolist()
    return [corpus.vocabulary(side).decode(row) for row in rows]


def prepare_tsv(cli, folder, rows, *flags):
    tsv = toy.write_lines(folder / "pairs.tsv", rows)
    valid = toy.write_lines(folder / "valid.tsv", ["zehn zehn\tzehn ten"])
    languages = ["--source-language", "de", "--target-language", "en"]
    return cli(
        "prepare", "--tsv", tsv, "--valid-tsv", valid, *languages, "--out", folder / "c", *flags
    )


def test_dropped_pairs_are_counted_by_reason(cli, tmp_path):
    data = toy.write_corpus(tmp_path, 200)
    toy.write_lines(data / "train.de", ["", "eins " * 300, "x" * 300_000, "eins " * 40, *SOURCES])
    toy.write_lines(data / "train.en", ["one", "one " * 300, "one", "one", *TARGETS])
    toy.write_lines(data / "mono.en", ["nine nine", toy.pairs(30, 1)[1][0]])
    report = cli(
        "prepare", "--recipe", data / "recipe.toml", "--data", data, "--out", data / "c"
    ).out
    assert "train: kept 200, dropped 4 (1 empty, 2 too long, 1 too unequal in length)" in report
    assert "mono: kept 1, dropped 1 (1 in a valid or test set)" in report
    assert texts(data / "c", "source") == SOURCES
    assert texts(data / "c", "target") == [*TARGETS, "nine nine"]
    assert Corpus(data / "c").summary.usual.tokens <= 250


def test_a_corpus_that_is_shared_out_to_processes_keeps_its_order(cli, tmp_path):
    sources, targets = toy.pairs(45_000)
    rows = [f"{source}\t{target}" for source, target in zip(sources, targets, strict=True)]
    rows[-1] += "\0"
    prepare_tsv(cli, tmp_path, rows, "--vocabulary", 340)
    assert (texts(tmp_path / "c", "source"), texts(tmp_path / "c", "target")) == (sources, targets)


def test_preparing_is_reproducible_and_never_overwrites(cli, data, tmp_path):
    (tmp_path / "r.toml").write_text(toy.RECIPE.replace("[prepare]", "[prepare]\nsample = 100"))
    flags = ["prepare", "--recipe", tmp_path / "r.toml", "--data", data, "--out"]
    cli(*flags, tmp_path / "a")
    assert toy.run_process(toy.command(*flags, tmp_path / "b")).returncode == 0
    for file in (tmp_path / "a").iterdir():
        assert file.read_bytes() == (tmp_path / "b" / file.name).read_bytes()
    cli(*flags, tmp_path / "a")
    assert "already exists" in cli.refuses(*flags, tmp_path / "a", "--vocabulary", 350)


@pytest.mark.parametrize(
    ("header", "row", "flags"),
    [
        ([], "{de}\t{en}", []),
        (["de\ten"], "{de}\t{en}\r", []),
        (["\ufeffID\tEN\tDE"], "7\t{en}\t{de}", []),
        (["", "Source\tTarget\tlicence"], "{de}\t{en}\tCC-BY", []),
        (["My corpus\t", "en\tde"], "{en}\t{de}", []),
        (["My corpus", "", "en\tde", "en\tde"], "{en}\t{de}", []),
        ([], '"{de}"\t"{en}"', []),
        ([], "{en}\t{de}\tCC-BY", ["--columns", 2, 1]),
    ],
)
def test_tsv_with_headers_and_extra_columns(cli, tmp_path, header, row, flags):
    rows = [row.format(de=de, en=en) for de, en in zip(SOURCES, TARGETS, strict=True)]
    prepare_tsv(cli, tmp_path, header + rows, *flags)
    assert (texts(tmp_path / "c", "source"), texts(tmp_path / "c", "target")) == (SOURCES, TARGETS)


def test_a_pair_that_looks_like_a_header_swaps_no_columns(cli, tmp_path):
    prepare_tsv(cli, tmp_path, [*["eins\tone"] * 6, "en\tde", "zwei\ttwo"])
    assert texts(tmp_path / "c", "source")[-2:] == ["en", "zwei"]


def test_quotes_in_tsv_are_text_unless_a_spreadsheet_added_them(cli, tmp_path):
    rows = [
        '"Nein\t"No',
        '"Ja" und "nein"\t"Yes" and "no"',
        '"Er sagt ""ja""."\t"He says ""yes""."',
    ]
    prepare_tsv(cli, tmp_path, rows)
    assert texts(tmp_path / "c", "target") == ['"No', '"Yes" and "no"', 'He says "yes".']


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["eins,one"], "line 1: expected 2 tab-separated columns"),
        (["eins\tone", "zwei\tdrei\ttwo three"], "line 2: 3 columns"),
        (["eins\tone", 'zwei\t"two', 'lines"'], "line 3: a line break inside quotes"),
        (["1\teins\tone"], "--columns"),
        (["id\tFrom\tInto", "1\teins\tone", "2\tzwei\ttwo"], "--columns"),
        (["\t", "eins\t"], "no usable line"),
    ],
)
def test_ambiguous_tsv_is_refused(cli, tmp_path, rows, message):
    assert message in prepare_tsv(cli.refuses, tmp_path, rows)
    assert not (tmp_path / "c").exists()


def test_a_dataset_row_with_a_line_end_is_one_pair(cli, tmp_path, monkeypatch):
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    rows = [{"translation": {"de": "eins\nzwei", "en": "one\ttwo"}}] * 3
    (tmp_path / "set").mkdir()
    toy.write_lines(tmp_path / "set/train.jsonl", map(json.dumps, rows))
    toy.write_lines(
        tmp_path / "set/validation.jsonl", ['{"translation": {"de": "zehn", "en": "ten"}}']
    )
    flags = ["prepare", "--dataset", tmp_path / "set", "--out", tmp_path / "c"]
    assert "has de, en, not source and target" in cli.refuses(*flags)
    cli(*flags, "--source-language", "de", "--target-language", "en")
    assert texts(tmp_path / "c", "source") == ["eins zwei"] * 3


def test_the_multi30k_recipe_downloads_its_files(cli, tmp_path):
    files = {"task1/raw/train.de": SOURCES, "task1/raw/train.en": TARGETS}
    files |= {"task1/raw/val.de": ["eins"], "task1/raw/val.en": ["one"]}
    files |= {f"task1/raw/test_{year}_flickr.en": ["two"] for year in (2016, 2017)}
    files |= {f"task2/raw/train.{n}.en": ["two" if n < 3 else "", "three"] for n in range(1, 6)}
    for name, lines in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{name}.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    flags = ["prepare", "--recipe", tmp_path / "recipe.toml", "--out", tmp_path / "c"]
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        origin = "https://raw.githubusercontent.com/multi30k/dataset/master/data"
        recipe = (toy.ROOT / "src/nc/recipes/train/multi30k.toml").read_text()
        recipe = recipe.replace(origin, f"http://127.0.0.1:{server.server_port}")
        assert "https://" not in recipe
        (tmp_path / "recipe.toml").write_text(recipe)
        assert "mono: kept 5, dropped 5" in cli(*flags).out
        assert "cannot download" in cli.refuses(*flags, "--target-language", "fr")
        server.shutdown()
    assert "train: kept 200" in cli(*flags).out
