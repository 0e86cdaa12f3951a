import json

import numpy as np
import pytest
import sacrebleu
import toy

import nc
from nc.decoding.decoder import Decoder
from nc.evaluation import tuning
from nc.evaluation.metrics import Metric
from nc.evaluation.report import as_html
from nc.evaluation.tables import Evaluation, Evaluator, Row, Table
from nc.evaluation.trials import Trials, best_region
from nc.selection.weights import Weights
from nc.system.candidates import scored_lists
from nc.system.config import SystemConfig

OUTPUTS = ["The area is 10² m, isn't it?", "你好，吗？ 👍 fine and well", "", "a b c d e f"]
REFERENCES = [
    ["The area is 10² m, is it not?", "你好，吗？ 👍 fine and good", "nothing", "a b c d x f"],
    ["It is 10² m, isn't it?", "well", "at all", "a b"],
]


@pytest.mark.parametrize(
    ("name", "language", "theirs"),
    [
        ("bleu", "en", sacrebleu.BLEU()),
        ("bleu", "zh-CN", sacrebleu.BLEU(trg_lang="zh")),
        ("chrf", "en", sacrebleu.CHRF()),
    ],
)
def test_summed_statistics_give_sacrebleus_score(name, language, theirs):
    metric = Metric(name, REFERENCES, language)
    assert metric.of_texts(OUTPUTS) == theirs.corpus_score(OUTPUTS, REFERENCES).score > 0
    assert metric.signature == str(theirs.get_signature())
    with pytest.raises(nc.Error, match="3 translations and 4 references"):
        metric.of_texts(OUTPUTS[:3])


def test_significance_tells_identical_from_better():
    references = toy.pairs(200)[1]
    worse = [" ".join(line.split()[::-1]) if i % 2 else line for i, line in enumerate(references)]
    metric = Metric("bleu", [references], "en")
    assert metric.p_value(worse, worse) == 1
    assert metric.p_value(worse, references) < 0.01


def test_tuning_prefers_a_broad_optimum_to_a_higher_spike():
    def right_between(low, high):
        return [
            nc.Candidate("wrong", {"a": 0.0, "b": -1.0}),
            nc.Candidate("a b c d", {"a": -low, "b": 0.0}),
            nc.Candidate("wrong", {"a": -low - high, "b": 1.0}),
        ]

    offers = [right_between(1.0, 1.6)] * 10 + [right_between(0.3, 0.31)] * 11
    lists = scored_lists(["x"] * 21, offers, {}, toy.system_of([]).models)
    trials = Trials(lists, Metric("chrf", [["a b c d"] * 21], "en"))
    weights = best_region([trials], Weights(features={"a": 1}), {"b": (0, 2)}, 1000)
    assert 1.15 < weights.features["b"] < 1.45
    assert trials.score(weights.updated({"b": 0.305})) > trials.score(weights)


def test_trials_choose_as_decoding_does_also_for_split_lines(bundled):
    lines = ["Guten Morgen! Wie geht es dir?", "", "Er hat das Haus nie verlassen."]
    decoder = bundled.decoder(
        mode="rerank", list_size=6, channel_weight=1.5, lm_weight=0.1, lenpen=1
    )
    metric = Metric("chrf", [[best.text for best in decoder(lines)]], "en")
    scores = Trials(decoder.search(lines), metric).run(
        decoder.weights, {"lenpen": np.array([1, -9])}
    )
    assert scores[1] < scores[0] == 100


def test_a_reranking_table_has_what_decoding_gives(bundled):
    lines = ["Guten Morgen! Wie geht es dir?", "", "Er hat das Haus nie verlassen.", "Hallo  du"]
    evaluator = Evaluator(bundled, lines, [["a b c d"] * 4])
    evaluator.add_reranking(8)
    [table] = evaluator.evaluation.tables
    for row in table.rows:
        found = bundled.translate(lines, mode="rerank", list_size=8, models=row.name)
        assert row.translations == [best.text for best in found]
    assert len({tuple(row.translations) for row in table.rows}) > 1


def test_tuning_leaves_out_models_that_only_do_harm(toy_system):
    [direct, _] = toy_system.models.direct
    harmful = {
        "channel": toy.random_model("channel", direct.target, direct.source, 1),
        "lm": toy.random_model("lm", None, direct.target, 2),
    }
    for model in harmful.values():
        model.network.decoder.norm.weight.data *= 2000
    system, (sources, targets) = toy.system_of([direct], **harmful), toy.pairs(15, 7)
    metric = Metric("bleu", [targets], "en")
    alone = metric.of_texts([best.text for best in system.translate(sources, mode="direct")])
    assert metric.of_texts([best.text for best in system.translate(sources)]) < alone - 10
    system = system.with_weights(
        tuning.weights_of(tuning.tune_decoding(system, sources, metric, list_size=5, trials=50))
    )
    for options in ({}, {"mode": "rerank", "list_size": 5}):
        assert (
            metric.of_texts([best.text for best in system.translate(sources, **options)]) >= alone
        )


def test_tuning_on_candidates_is_never_worse_than_their_own_order():
    letters = toy.letters()
    system = toy.system_of([], lm=toy.random_model("lm", None, letters))
    references = [f"{line} and so on" for line in toy.pairs(9, 7)[1]]
    # The engine's margins are too small to outweigh the LM, which prefers what is short.
    offers = [
        [nc.Candidate(text, {"score": -i}), nc.Candidate("a", {"score": -i - 10.0**-i})]
        for i, text in enumerate(references)
    ]
    tuned = tuning.tune_candidates(
        system, references, offers, Metric("bleu", [references], "en"), 50
    )
    found = system.with_weights(tuning.weights_of(tuned)).rerank(references, offers)
    assert [best.text for best in found] == references


def test_more_models_never_tune_worse_than_fewer(bundled):
    sources = ["Er hat das Haus nie verlassen.", "Mir ist es gleich, wer morgen kommt."]
    references = ["He never once left the house.", "It's all the same to me who comes tomorrow."]
    metric = Metric("chrf", [references], "en")
    for mode in ("rerank", "online"):
        tuned = tuning.tune_decoding(bundled, sources, metric, [mode], 5, 10)
        scores = {features.name: one.score for features, one in tuned.items()}
        assert scores["CH+DIR+LM"] >= max(scores["CH+DIR"], scores["DIR+LM"])


@pytest.mark.parametrize(("flags", "decodes"), [([], 2), (["--mode", "online"], 1)])
def test_tune_decodes_once_or_twice_and_says_so(cli, copied, data, monkeypatch, flags, decodes):
    search, searched = Decoder._searched, []
    monkeypatch.setattr(Decoder, "_searched", lambda *given: searched.append(1) or search(*given))
    text = ["--source", data / "valid.de", "--reference", data / "valid.en"]
    log = cli("tune", "--system", copied, *text, "--trials", 10, *flags).err
    assert len(searched) == log.count("decoding 30 lines") == decodes


def test_tune_and_evaluate_take_a_scored_list_beside_a_direct_model(cli, copied, tmp_path):
    sources, targets = toy.pairs(12, 4)
    rows = [
        f"{i} ||| {text} ||| F0= {score} ||| {score}"
        for i, target in enumerate(targets)
        for text, score in ((f"{target} ten", -1), (target, -2))
    ]
    files = [
        toy.write_lines(tmp_path / n, x)
        for n, x in zip("abc", (sources, targets, rows), strict=True)
    ]
    flags = ["--system", copied, "--source", files[0], "--candidates", files[2]]
    valid = [
        "--valid-source",
        files[0],
        "--valid-reference",
        files[1],
        "--valid-candidates",
        files[2],
    ]
    tables = cli(
        "evaluate", *flags, "--reference", files[1], *valid, "--out", tmp_path / "report"
    ).out
    assert "†" not in tables
    assert "F0=" in cli("tune", *flags, "--reference", files[1], "--trials", 50).out
    result = cli("rerank", *flags)
    assert result.out.splitlines() == targets
    assert "untuned" not in result.err


def test_tune_then_evaluate(cli, copied, data, tmp_path):
    flags = ["--system", copied, "--source", data / "valid.de", "--reference", data / "valid.en"]
    untuned = cli("evaluate", *flags, "--nbest", 2, "--out", tmp_path).out
    assert "CH+DIR+LM †" in untuned
    cli("tune", *flags, "--list-size", 5, "--trials", 30, "--metric", "chrf")
    weights = SystemConfig.read(copied).weights
    assert {"DIR", "DIR+RL", "CH+DIR ENS+LM", "CH+DIR ENS+RL+LM"} < weights.keys()
    assert "untuned" not in cli("decode", "--system", copied, "-i", data / "valid.de").err

    tables = cli("evaluate", *flags, data / "valid.en", "--nbest", 2, 5, "--out", tmp_path).out
    assert "†" not in tables
    assert "nrefs:2" in tables
    online, _, reranking = json.loads((tmp_path / "results.json").read_text())["tables"]
    paper = ["DIR", "DIR ENS", "DIR+LM", "DIR+RL", "DIR+RL+LM", "CH+DIR", "CH+DIR+LM"]
    assert [row["name"] for row in reranking["rows"]] == [*paper, "CH+DIR ENS+RL+LM"]
    assert "CH+DIR+LM unnormalised" in [row["name"] for row in online["rows"]]
    assert all(row["bleu"] > 80 for row in online["rows"])
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count("<svg") == 3
    assert ("<dt>lenpen</dt>" in page, "<dt>oracle</dt>" in page) == (True, False)

    without_lm = SystemConfig.read(copied).with_model("lm", "new.safetensors").weights
    assert without_lm.keys() == {name for name in weights if "LM" not in name}


def test_text_stays_text_in_the_report():
    script = "<script>alert(1)</script>"
    rows = [
        Row(script, 1, 1, None, 1, {}, True, [script]),
        Row("LM", 2, 2, 1, 1, {script: 1}, True, [f"</dd> {script}"]),
    ]
    page = as_html(Evaluation(1, {}, "cpu", [Table("Online", rows)]), [script], [script])
    assert "<script" not in page
    assert "<ins>&lt;/dd&gt;</ins>" in page


def test_the_report_names_the_best_row_and_what_it_beats():
    def rows(**scores):
        return [Row(name, bleu, 0, translations=[name]) for name, bleu in scores.items()]

    def headline(*tables):
        page = as_html(Evaluation(1, {}, "cpu", list(tables)), ["a"], ["b"])
        return " ".join(page.partition("</h1>")[2].partition("</p>")[0].split())

    found = headline(Table("Files", rows(old=20, good=23, last=21, oracle=30)))
    assert "best is <b>good</b> (Files), with 23.00 BLEU. That is 3.00 more than old" in found
    assert "Nothing beats <b>old</b>" in headline(Table("Files", rows(old=20, last=19)))
