"""What a released version stored must open in every later one. Never rewrite these files."""

import json
import shutil

import pytest
import toy

import nc

STORED = toy.ROOT / "tests/fixtures/format-1"


def test_a_format_1_system_scores_as_it_did_and_keeps_its_weights():
    system = nc.System.load(STORED / "system", "cpu")
    expected = json.loads((STORED / "expected.json").read_text("utf-8"))
    [scores] = system.score([expected["source"]], [expected["target"]])
    assert scores == pytest.approx(expected["log_probs"], abs=1e-3)
    [best] = system.translate([expected["source"]], exact=True)
    assert (best.text, best.score) == (expected["text"], pytest.approx(expected["score"], abs=1e-4))
    assert system.lineup.direct[0].lexicon.probs.sum() == pytest.approx(
        expected["lexicon_mass"], rel=1e-4
    )


def test_a_format_1_checkpoint_resumes_on_its_format_1_corpus(cli, tmp_path):
    system = shutil.copytree(STORED / "system", tmp_path / "system")
    flags = ["--recipe", STORED / "recipe.toml", "--corpus", STORED / "corpus", "--out", system]
    log = cli("train", "lm", *flags, "--steps", 301, "--device", "cpu").err
    assert "resuming after step 300" in log
    expected = json.loads((STORED / "expected.json").read_text("utf-8"))["lm_perplexity"]
    assert float(log.split("valid perplexity ")[1].split(",")[0]) == pytest.approx(
        expected, rel=0.02
    )
