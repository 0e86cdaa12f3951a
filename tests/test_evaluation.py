import json
import random

import pytest
import sacrebleu
import toy

import nc
from nc.evaluation.metrics import Metric
from nc.evaluation.pool import Pool
from nc.evaluation.report import as_html
from nc.evaluation.tables import Evaluation, Evaluator, Row, Table
from nc.evaluation.tuning import Tuned, Tuner, keywords, with_results
from nc.manifest import Manifest
from nc.search.hypothesis import Hypothesis, Pair, Segment, Translation
from nc.search.objective import Weights
from nc.search.options import Configuration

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


def candidate(text, **log_probs):
    part = Hypothesis(Pair(Segment(""), Segment(text)), 1, 1, log_probs)
    return Translation(text, 0.0, log_probs, parts=[part])


def test_tuning_prefers_a_broad_optimum_to_a_higher_spike():
    def right_between(low, high):
        return [
            candidate("wrong", direct=0.0, lm=-1.0),
            candidate("a b c d", direct=-low, lm=0.0),
            candidate("wrong", direct=-low - high, lm=1.0),
        ]

    lists = [right_between(1.0, 1.6)] * 10 + [right_between(0.3, 0.31)] * 11
    pool = Pool(lists, Metric("chrf", [["a b c d"] * 21], "en"))
    point = pool.search({"direct": 1.0, "lenpen": 0.0}, {"lm": (0, 2)}, 1000)
    assert 1.15 < point["lm"] < 1.45
    assert pool.score(point | {"lm": 0.305}) > pool.score(point)


def test_cached_lists_choose_as_decoding_does_also_for_split_lines(bundled):
    lines = ["Guten Morgen! Wie geht es dir?", "", "Er hat das Haus nie verlassen."]
    point = {"direct": 1.0, "channel": 1.5, "lm": 0.1, "lenpen": 1.0}
    found = bundled.translate(
        lines, mode="rerank", nbest=6, channel_weight=1.5, lm_weight=0.1, lenpen=1
    )
    lists = [random.Random(0).sample(best.nbest, len(best.nbest)) for best in found]
    pool = Pool(lists, Metric("chrf", [[best.text for best in found]], "en"))
    assert pool.score(point) == 100


def test_a_reranking_table_has_what_decoding_gives(bundled):
    lines = ["Guten Morgen! Wie geht es dir?", "", "Er hat das Haus nie verlassen.", "Hallo  du"]
    evaluator = Evaluator(bundled, lines, [["a b c d"] * 4])
    evaluator.add_reranking(8)
    [table] = evaluator.evaluation.tables
    for row in table.rows:
        found = bundled.translate(lines, mode="rerank", nbest=8, models=row.name)
        assert row.translations == [best.text for best in found]
    assert len({tuple(row.translations) for row in table.rows}) > 1


def test_tuning_leaves_out_models_that_only_do_harm(toy_system):
    [direct, _] = toy_system.lineup.direct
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
    for tuned in Tuner(system, sources, metric, 50).tune_all(["online", "rerank"], 5):
        found = system.translate(sources, **keywords(*tuned[:3]), nbest=5)
        assert metric.of_texts([best.text for best in found]) == tuned.score >= alone


def test_tuning_on_candidates_is_never_worse_than_their_own_order():
    letters = toy.letters()
    system = toy.system_of([], lm=toy.random_model("lm", None, letters))
    references = [f"{line} and so on" for line in toy.pairs(9, 7)[1]]
    # The engine's margins are too small to outweigh the LM, which prefers what is short.
    offers = [
        [nc.Candidate(text, {"score": -i}), nc.Candidate("a", {"score": -i - 10.0**-i})]
        for i, text in enumerate(references)
    ]
    tuner = Tuner(system, references, Metric("bleu", [references], "en"), 50, offers)
    [tuned] = tuner.tune_all(["candidates"])
    found = system.rerank(references, offers, **keywords(*tuned[:3]))
    assert [best.text for best in found] == references


def test_more_models_never_tune_worse_than_fewer(bundled):
    sources = ["Er hat das Haus nie verlassen.", "Mir ist es gleich, wer morgen kommt."]
    references = ["He never once left the house.", "It's all the same to me who comes tomorrow."]
    tuner = Tuner(bundled, sources, Metric("chrf", [references], "en"), 10)
    for way in ("rerank", "online"):
        scores = {one.configuration.name: one.score for one in tuner.tune_all([way], 5)}
        assert scores["CH+DIR+LM"] >= max(scores["CH+DIR"], scores["DIR+LM"])


def test_online_weights_are_stored_with_tempered_ones_for_the_exact_search():
    full = Configuration.parse("CH+DIR+LM")
    heavy, light = Weights(channel=1, lm=2, lenpen=0.1), Weights(channel=0.25, lm=0.5, lenpen=0.1)
    first = with_results(Manifest(), [Tuned(full, "online", heavy, 0)])
    assert first.weights[full.name] == {"online": heavy, "exact": light}
    second = with_results(first, [Tuned(full, "online", light, 0)])
    assert second.weights[full.name] == {"online": light}


def test_tune_then_evaluate(cli, copied, data, tmp_path):
    flags = ["--system", copied, "--source", data / "valid.de", "--reference", data / "valid.en"]
    untuned = cli("evaluate", *flags, "--nbest", 2, "--out", tmp_path).out
    assert "CH+DIR+LM †" in untuned
    cli("tune", *flags, "--nbest", 5, "--trials", 30, "--metric", "chrf")
    weights = Manifest.read(copied).weights
    assert weights["DIR"].keys() == {"direct", "rerank"}
    assert weights["CH+DIR ENS+LM"].keys() - {"exact"} == {"online"}
    assert "untuned" not in cli("decode", "--system", copied, "-i", data / "valid.de").err

    tables = cli("evaluate", *flags, data / "valid.en", "--nbest", 2, 5, "--out", tmp_path).out
    assert "†" not in tables
    assert "nrefs:2" in tables
    online, _, reranking = json.loads((tmp_path / "results.json").read_text())["tables"]
    paper = ["DIR", "DIR ENS", "DIR+LM", "DIR+RL", "DIR+RL+LM", "CH+DIR", "CH+DIR+LM"]
    assert [row["name"] for row in reranking["rows"]] == [*paper, "CH+DIR ENS+RL+LM"]
    assert "CH+DIR+LM unnormalised" in [row["name"] for row in online["rows"]]
    assert all(row["bleu"] > 80 for row in online["rows"])
    assert (tmp_path / "report.html").read_text("utf-8").count("<svg") == 3

    without_lm = Manifest.read(copied).with_model("lm", "new.safetensors").weights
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
