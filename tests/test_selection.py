"""One set of weights decides, wherever the candidates come from."""

import json

import pytest
import toy

import nc
from nc.text.vocabulary import Vocabulary

APPLE = "Der alte Mann hat gestern einen roten Apfel gefunden."


@pytest.fixture
def rerank(cli, tmp_path):
    def run(rows, *flags, source="x"):
        files = toy.write_lines(tmp_path / "de", [source]), toy.write_lines(tmp_path / "list", rows)
        return cli("rerank", "--source", files[0], "--candidates", files[1], *flags)

    return run


@pytest.mark.parametrize("options", [{}, {"exact": True}])
def test_a_heavy_lm_without_a_channel_does_not_mislead_the_search(bundled, options):
    assert "a red apple" in bundled.translate([APPLE], channel_weight=0, **options)[0].text


def test_a_pair_has_one_score_whichever_way_it_was_found(bundled, caplog):
    # The searches spell some of these names in other pieces than the tokeniser does.
    lines = [APPLE, "Ich suche das Restaurant Daigo Sushi in Sacramento."]
    for options in ({}, {"exact": True}, {"mode": "rerank", "list_size": 10}):
        found = bundled.translate(lines, nbest=8, **options)
        reranked = bundled.rerank(lines, [[one.text for one in best.nbest] for best in found])
        for a, b in zip(found, reranked, strict=True):
            assert [one.text for one in a.nbest] == [one.text for one in b.nbest]
            assert [one.score for one in a.nbest] == pytest.approx(
                [one.score for one in b.nbest], abs=1e-4
            )
    assert "untuned" not in caplog.text


def test_a_text_is_scored_as_the_tokeniser_spells_it():
    system = toy.random_system(toy.letters(["a", "aa"]))
    [best] = system.translate(["a"], nbest=5)
    assert any(3 in one.ids for one in toy.hypotheses(system, ["a"], nbest=5)[0])
    [scored] = system.score(["a"], [best.text])
    assert best.log_probs == pytest.approx(
        {name: scored[name] for name in best.log_probs}, abs=1e-3
    )


def test_nbest_is_only_how_many_come_back(bundled):
    line = "Leider kann ich mich nicht mehr an den Namen des Hotels erinnern."
    [plain] = bundled.translate([line], mode="direct", nbest=5)
    found = [bundled.translate([line], mode="rerank", nbest=size)[0] for size in (None, 1, 3)]
    assert [len(best.nbest) for best in found] == [0, 1, 3]
    assert found[0].text == found[1].text == found[2].text != plain.text
    [best] = bundled.translate([line], mode="rerank", list_size=2, nbest=5, lenpen=0)
    [plain] = bundled.translate([line], mode="direct", nbest=2, lenpen=0)
    assert {one.text for one in best.nbest} == {one.text for one in plain.nbest}
    with pytest.raises(nc.Error, match="`list_size=` goes with `mode=rerank`"):
        bundled.translate([line], list_size=2)


def test_only_what_is_returned_becomes_text(bundled, monkeypatch):
    decode, decoded = Vocabulary.decode, []
    monkeypatch.setattr(Vocabulary, "decode", lambda *given: decoded.append(1) or decode(*given))
    bundled.translate([APPLE, "Wo ist der Bahnhof?"], mode="rerank")
    assert len(decoded) == 2


def test_only_log_probabilities_are_divided_by_length(rerank):
    rows = ["0 ||| a ||| qe= 0.3 ||| 0", "0 ||| a b c d e f ||| qe= 0.9 ||| 0"]
    assert rerank(rows, "--feature", "qe=1", "--lenpen", 2).out == "a b c d e f\n"
    assert rerank(rows, "--feature", "qe=1", "--log-probs", "qe").out == "a\n"
    rows = ["0 ||| a b c ||| WordPenalty0= -4 ||| 0", "0 ||| a ||| WordPenalty0= -2 ||| 0"]
    assert rerank(rows, "--feature", "WordPenalty0=1").out == "a\n"


def test_features_that_are_asked_for_have_no_hidden_company(rerank):
    rows = ["0 ||| a ||| F0= -1 ||| -2.1", "0 ||| b ||| F0= -9 ||| -2"]
    result = rerank(rows, "--feature", "score=1")
    assert result.out == "b\n"
    assert "reranking with --feature score=1 --lenpen 0" in result.err


@pytest.mark.parametrize(
    ("row", "score"),
    [
        ("0 ||| a b c ||| F0= -8 ||| -8", -2),  # Marian
        ("0 ||| a b c ||| F0= -8 ||| -2.5", -2.5),  # with --normalize
        ("0 ||| a b c ||| LM0= -20 WordPenalty0= -3 ||| -12", -3),  # Moses
        ("0 ||| a b c ||| direct= -8 ||| -2.5", -2.5),  # ours
    ],
)
def test_an_engines_total_is_divided_by_length_once(rerank, row, score):
    record = json.loads(rerank([row], "--feature", "score=1", "--format", "jsonl").out)
    assert record["score"] == pytest.approx(score)


def test_the_chosen_text_is_as_it_came_and_has_its_index(rerank, toy_system):
    text = "Il  coûte 10\u202f000\xa0€\xa0!"
    rows = ["0 ||| non ||| qe= 0 ||| 0", f"0 ||| {text} ||| qe= 1 ||| 0"]
    record = json.loads(rerank(rows, "--feature", "qe=1", "--format", "jsonl").out)
    assert (record["text"], record["index"]) == (text, 1)
    [best] = toy_system.rerank(["eins zwei"], [["ten", "", "ten", " one\xa0two"]])
    assert [(one.text, one.index) for one in best.nbest] == [
        (" one\xa0two", 3),
        ("ten", 0),
        ("", 1),
    ]
