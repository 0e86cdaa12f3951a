import json
import math

import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st

import nc
from nc.interop.nbest import moses_lines, read_candidates
from nc.text.lines import clean


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("nbest") / "list"
    return lambda lines, count=1: read_candidates([toy.write_lines(path, lines)], ["x"] * count)


@pytest.mark.parametrize(
    ("line", "text", "features"),
    [
        (
            "0 ||| a b ||| F0= -8.1 F1= -5e-05 ||| -1.5",
            "a b",
            {"F0": -8.1, "F1": -5e-05, "score": -1.5},
        ),
        ("0 ||| a ||| b ||| F0= -1 ||| -2", "a ||| b", {"F0": -1, "score": -2}),
        ("0 |||  ||| F0= -1 ||| -2", "", {"F0": -1, "score": -2}),
        ("0 ||| 2-1 ||| F0= -1 ||| -2", "2-1", {"F0": -1, "score": -2}),
        ("0 ||| a b ||| 0-0 1-1 ||| F0= -1 ||| -2", "a b", {"F0": -1, "score": -2}),
        (
            "0 ||| a b ||| TM0= -1 -3 ||| -2 ||| 0-0 1-1",
            "a b",
            {"TM0_1": -1, "TM0_2": -3, "score": -2},
        ),
        (
            "0||| a .  ||| lm: -36 -13 w: -9 ||| -1",
            "a .",
            {"file_lm_1": -36, "file_lm_2": -13, "w": -9, "score": -1},
        ),
        ("0 ||| Ob@@ ama ||| F0= -1", "Obama", {"F0": -1}),
        ("0 ||| ▁Ob ama ▁won", "Obama won", {}),
        (
            '{"text": "a", "score": -1, "log_probs": {"direct": -2}}',
            "a",
            {"log_prob": -2, "score": -1},
        ),
        ("0 ||| a |0-1| b . |2-3|  ||| lm: -9 ||| -3", "a b .", {"file_lm": -9, "score": -3}),
        ("0 ||| a ||| lm: -9 ||| -3 ||| 0-1=0-1 2=2", "a", {"file_lm": -9, "score": -3}),
        ("a b . ||| WordScores= -0.1 -0.2", "a b .", {}),
        ("a b ||| 0-0 1-1", "a b", {}),
        ("0.431\ta b", "a b", {}),
        ("-1.25 ||| a b", "a b", {}),
        ("a b\t-1.25", "a b", {}),
        ('{"score": 0.5, "text": "Quelle", "translation": "a"}', "a", {"score": -0.5}),
        ("H-0\t-2.0\ta", "a", {"score": -2}),  # before fairseq 0.10
        ("plain @@text, not {json}", "plain @@text, not {json}", {}),
    ],
)
def test_one_line_of_each_kind(read, line, text, features):
    [[candidate]] = read([line])
    assert candidate[:2] == (text, features)


def test_a_fairseq_log_in_any_order_among_other_lines(read):
    log = ["2022 | INFO | loading", "S-1\tx", "H-1\t-1.0\t▁a ▁T - 34", "D-1\t-1.0\ta T-34"]
    log += [
        "P-1\t-1.0 -2.0",
        "S-0\tx",
        "T-0\ty",
        "H-0\t-2.0\tb@@ c",
        "P-0\t-4",
        "H-0\t-3\t",
        "P-0\t-3",
    ]
    first, second = read([*log, "Generate test with beam=5: BLEU4 = 1"], 2)
    assert [one.text for one in first + second] == ["bc", "", "a T-34"]
    assert second[0].features == pytest.approx(
        {"score": -math.log(2), "log_prob": -3 * math.log(2)}
    )


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["0 ||| a ||| F0= -1 ||| -1", "a stray line"], "list, line 2: expected"),
        (["0 ||| a ||| F0= -1 ||| -1", "1 ||| a ||| F0= nan ||| -1"], "line 2: expected a number"),
        (["0 ||| a ||| F0= -1 ||| -1", "1 ||| cut sh"], "line 2: .*scores"),
        (["1 ||| a", "2 ||| b"], "line 2: sentence 2, but the source's are 0 to 1"),
        (["0 ||| a"], "no candidate for source line 2"),
        (['{"text": "a"}', '{"text": 3}'], "line 2: expected a JSON object"),
        (["a", "b", "c"], "has 3 lines, and the source has 2"),
    ],
)
def test_a_malformed_line_is_named(read, lines, message):
    with pytest.raises(nc.Error, match=message):
        read(lines, 2)


@given(st.text("a |1-=:", max_size=12).map(clean))
def test_what_we_write_reads_back(read, text):
    written = moses_lines(0, nc.Translation(text, -5e-05, {"direct": -3.25}))
    assert read(written) == [[nc.Candidate(text, {"log_prob": -3.25, "score": -5e-05})]]


def test_reranking_files_without_a_direct_model(cli, trained, tmp_path):
    source = toy.write_lines(tmp_path / "de", ["eins zwei drei", "", "vier fünf"])
    files = [
        toy.write_lines(tmp_path / "a", ["one two", "", "four five"]),
        toy.write_lines(tmp_path / "b", ["one two three", "", "four six"]),
    ]
    flags = ["rerank", "--source", source, "--candidates", *files]
    assert "give a --system" in cli.refuses(*flags)
    models = ["--channel", trained, "--lm", trained / "lm.safetensors"]
    assert cli(*flags, *models).out == "one two three\n\nfour five\n"
    first = json.loads(cli(*flags, "--system", trained, "--format", "jsonl").out.splitlines()[0])
    assert [one["text"] for one in first["nbest"]] == ["one two three", "one two"]


def test_a_source_with_subword_marks_scores_as_its_text(cli, trained, tmp_path):
    flags = ["--candidates", toy.write_lines(tmp_path / "en", ["one two"]), "--format", "jsonl"]
    plain, marked = (
        cli(
            "rerank",
            "--system",
            trained,
            "--source",
            toy.write_lines(tmp_path / "de", [line]),
            *flags,
        ).out
        for line in ("eins zwei", "ein@@ s zwei")
    )
    assert plain == marked


def test_tokenised_candidates_and_sentences_that_fairseq_skipped(cli, tmp_path):
    source = toy.write_lines(tmp_path / "de", ["zu lang", "Gehen wir, ja?"])
    log = toy.write_lines(tmp_path / "log", ["H-1\t-1\tlet &apos;s g@@ o , yes ?"])
    flags = ["--source", source, "--candidates", log, "--feature", "score=1", "--detokenise", "en"]
    result = cli("rerank", *flags)
    assert result.out == "\nlet's go, yes?\n"
    assert "no candidate for 1 source lines, such as line 1" in result.err


def test_features_in_the_file_are_weighted_and_tuned(cli, trained, tmp_path):
    sources, targets = toy.pairs(20, 4)
    lines = []
    for i, target in enumerate(targets):
        lines += [f"{i} ||| ten nine ||| Bad= 9 ||| 0", f"{i} ||| {target} ||| Bad= 1 ||| 0"]
    flags = ["--source", toy.write_lines(tmp_path / "de", sources)]
    flags += ["--candidates", toy.write_lines(tmp_path / "nbest", lines)]
    assert cli("rerank", *flags, "--feature", "Bad=1").out == "ten nine\n" * 20
    assert "candidates have Bad, score" in cli.refuses("rerank", *flags, "--feature", "Good=1")
    reference = ["--reference", toy.write_lines(tmp_path / "en", targets)]
    cli("tune", *flags, *reference, "--lm", trained, "--out", tmp_path / "tuned")
    assert cli("rerank", *flags, "--system", tmp_path / "tuned").out.splitlines() == targets
    table = cli(
        "evaluate", *flags, *reference, "--system", tmp_path / "tuned", "--out", tmp_path
    ).out
    assert [row.split()[1] for row in table.splitlines() if row.startswith(("LM", "oracle"))] == [
        "100.00"
    ] * 2
