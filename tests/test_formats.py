"""What a released version stored must open in every later one. Never rewrite these files."""

import json
import shutil

import pytest
import toy

import nc
from nc.system.config import SystemConfig

STORED = toy.ROOT / "tests/fixtures/format-1"


@pytest.fixture(params=["format-1", "format-2"])
def stored(request):
    return STORED.with_name(request.param)


def test_a_system_scores_as_it_did_and_keeps_its_weights(stored):
    system = nc.System.load(stored / "system", "cpu")
    expected = json.loads((stored / "expected.json").read_text("utf-8"))
    [scores] = system.score([expected["source"]], [expected["target"]])
    assert scores == pytest.approx(expected["log_probs"], abs=1e-3)
    [best] = system.translate([expected["source"]], exact=True)
    assert (best.text, best.score) == (expected["text"], pytest.approx(expected["score"], abs=1e-4))
    assert system.models.direct[0].lexicon.probs.sum() == pytest.approx(
        expected["lexicon_mass"], rel=1e-4
    )


def test_a_checkpoint_resumes_on_its_corpus(cli, stored, tmp_path):
    system = shutil.copytree(stored, tmp_path / "copy") / "system"
    flags = ["--recipe", stored / "recipe.toml", "--corpus", stored / "corpus", "--out", system]
    log = cli("train", "lm", *flags, "--steps", 301, "--device", "cpu").err
    assert "resuming after step 300" in log
    assert not (system / "work").exists()
    expected = json.loads((stored / "expected.json").read_text("utf-8"))["lm_perplexity"]
    assert float(log.split("valid perplexity ")[1].split(",")[0]) == pytest.approx(
        expected, rel=0.02
    )


FORMAT_1_WEIGHTS = """
[weights."DIR+RL".rerank]  # tuned by hand
r2l = 0.7

# The next ones came from Marian's lists.
[weights."CH+DIR+LM".candidates]
lm = 0.4
features = { F0 = 0.5, qe = 2.0, score = 0.1 }
"""


@pytest.fixture
def edited(tmp_path):
    folder = shutil.copytree(STORED / "system", tmp_path / "system")
    text = (folder / "system.toml").read_text().replace("tokens = 6", "tokens = 6  # short lines")
    (folder / "system.toml").write_text(f"# Ours, from May.\n{text}{FORMAT_1_WEIGHTS}")
    return folder


def test_format_1_weights_become_one_set_for_every_mode(edited):
    system = nc.System.load(edited, "cpu")
    for mode in ("online", "exact", "rerank"):
        flags = system.decoder(mode=mode).weights.as_flags()
        assert flags == "--channel-weight 1.484 --lm-weight 0.666 --lenpen -0.004"
    assert system.decoder(mode="direct").weights.lenpen == 1.465
    assert system.config.weights["DIR+RL"].as_flags() == "--r2l-weight 0.7 --lenpen 0.2"

    [best] = system.rerank(
        ["eins zwei"], [[nc.Candidate("one two", {"F0": -2, "qe": 1, "score": -3}, True)]]
    )
    direct, channel, lm = (best.log_probs[name] for name in ("direct", "channel", "lm"))
    total = (direct + 0.3 * channel + 0.4 * lm + 0.5 * -2 + 2.0 * 1) / 3 + 0.1 * -3
    assert best.score == pytest.approx(total / 3**0.2)


def test_tuning_keeps_comments_and_other_weights(cli, data, edited):
    before = SystemConfig.read(edited)
    text = ["--source", data / "valid.de", "--reference", data / "valid.en"]
    for _ in range(2):  # from format 1, and then from the current one
        cli("tune", "--system", edited, *text, "--mode", "direct", "--trials", 10)
        written = (edited / "system.toml").read_text()
        assert written.startswith("# Ours, from May.\nformat = 3\n")
        assert "tokens = 6  # short lines" in written
        assert written.count("# tuned by hand") == written.count("# The next ones came") == 1
        after = SystemConfig.read(edited)
        assert after.weights | {"DIR": None} == before.weights | {"DIR": None}


def test_a_model_of_format_3_keeps_its_prompts_signs_and_scores():
    folder = STORED.with_name("format-3")
    system = nc.System.load(folder / "system", "cpu")
    expected = json.loads((folder / "expected.json").read_text("utf-8"))
    [scores] = system.score([expected["source"]], [expected["target"]])
    assert scores == pytest.approx(expected["log_probs"], abs=1e-3)
    model = system.models.direct[0]
    assert (model.prompt, model.reverse_prompt) == ("to English:", "to German:")
    assert (model.signs, model.placeholders) == (":", "T")


def test_a_system_of_format_3_keeps_its_router_glossary_and_search():
    system = nc.System.load(STORED.with_name("format-3") / "adapted", "cpu")
    assert system.of_its_domain(["eins zwei", "neun zehn"]) == [0]
    assert "trio" in system.translate(["eins drei"])[0].text.lower()
    assert (system.decoder().options.beams, system.config.precision) == (1, "float32")
