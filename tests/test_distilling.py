"""`distill`, and the greedy search that its students use."""

import copy
import json
import shutil

import pytest
import torch
import toy

import nc
from nc.models.model import Model
from nc.search.greedy import GreedySearch
from nc.storage import tensor_file
from nc.storage.journal import Journal
from nc.system.config import BUNDLED, SystemConfig
from nc.workflows import distill
from nc.workflows.workspace import Workspace

SOURCES, TARGETS = toy.pairs(400, 11)


def flags(teacher, folder):
    return ["distill", "--system", teacher, "--minutes", 0.08, "--out", folder / "out"]


@pytest.mark.parametrize("given", ["--text", "--mono", None])
def test_a_student_learns_from_either_language_or_from_none(cli, trained, tmp_path, given):
    text = toy.write_lines(tmp_path / "text", TARGETS if given == "--mono" else SOURCES)
    log = cli(*flags(trained, tmp_path), *[given, text] * bool(given)).err
    assert log.count("| kept |") == 1
    assert ("from 0 given lines" in log) == (given is None)
    assert "| the teacher | 100.00 |" in (tmp_path / "out/card.md").read_text()
    student = nc.System.load(tmp_path / "out", "cpu")
    assert (student.models.parts, student.decoder().options.beams) == ({"DIR"}, 1)
    assert student.decoder(mode="direct").options.beams == 5
    found = student.translate(SOURCES[:20])
    assert sum(one.text == text for one, text in zip(found, TARGETS, strict=False)) >= 18
    assert student.translate(["eins"], memory=[("eins", "first")])[0].text == "first"


def test_a_stopped_job_goes_on_and_a_channel_can_be_kept(cli, trained, data, tmp_path, monkeypatch):
    given = [*flags(trained, tmp_path), "--text", toy.write_lines(tmp_path / "de", SOURCES)]
    given += ["--valid-source", data / "valid.de", "--valid-target", data / "valid.en"]
    append = Journal.append

    def stopping(*arguments):
        append(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "append", stopping)
        assert cli.attempt(*given).status == 130
    first = next(tmp_path.glob("out.work/.taught-*.so-far")).read_text()
    cli(*given)
    taught = next(tmp_path.glob("out.work/taught-*")).read_text()
    sources = [json.loads(line)[1] for line in taught.splitlines()]
    assert taught.startswith(first)
    assert len(set(sources)) == len(sources)
    assert set(sources).isdisjoint((data / "valid.de").read_text("utf-8").splitlines())
    assert "already trained" in cli(*given, "--keep-channel").err
    [best] = nc.System.load(tmp_path / "out").translate(["drei eins"])
    assert best.log_probs.keys() == {"direct", "channel"}


def test_a_student_that_is_worse_than_greedy_search_is_not_kept(cli, trained, tmp_path):
    recipe = toy.write_lines(tmp_path / "recipe.toml", ["[training]", "learning_rate = 5.0"])
    assert "worse than its teacher's" in cli(*flags(trained, tmp_path), "--recipe", recipe).err
    own, teachers = (
        (one / "direct.safetensors").read_bytes() for one in (tmp_path / "out", trained)
    )
    assert own == teachers
    assert "is not kept" in (tmp_path / "out/card.md").read_text()


def test_a_student_starts_from_its_teachers_first_and_last_layers(tmp_path):
    file = distill._start(Workspace(tmp_path / "out"), BUNDLED / "direct.safetensors", 2)
    ours, theirs = (Model.load(one).network for one in (file, BUNDLED / "direct.safetensors"))
    assert len(ours.decoder.blocks) == min(2, len(theirs.decoder.blocks))
    for place in (0, -1):
        weights = (one.decoder.blocks[place].feed_forward.up.weight for one in (ours, theirs))
        assert torch.equal(*weights)


def test_a_system_stores_its_precision_and_a_wrong_search_is_refused(copied, tmp_path):
    config = SystemConfig.read(copied)
    config.model_copy(update={"precision": "int8"}).write(copied)
    loaded = [nc.System.load(copied, "cpu", **how) for how in ({}, {"plain": True})]
    assert [one.models.backend.has_int8 for one in loaded] == [True, False]
    config.model_copy(update={"search": {"beam": 0}}).write(copied)
    with pytest.raises(nc.Error, match="beam"):
        nc.System.load(shutil.copytree(copied, tmp_path / "again"))


@pytest.mark.parametrize("plain", [False, True])
def test_greedy_search_finds_what_one_beam_does(monkeypatch, plain):
    rows = (toy.ROOT / "tests/fixtures/everyday.tsv").read_text("utf-8").splitlines()
    lines = [row.split("\t")[0] for row in rows[:40]]
    for system in (nc.System.load(device="cpu", plain=plain), toy.random_system()):
        greedy = system.translate(lines, mode="direct", beam=1, protect=False)
        with monkeypatch.context() as patch:
            patch.setattr(GreedySearch, "in_place_of", lambda search: search)
            expected = system.translate(lines, mode="direct", beam=1, protect=False)
        assert [one.text for one in greedy] == [one.text for one in expected]
        assert [one.score for one in greedy] == pytest.approx([x.score for x in expected], abs=1e-4)


def test_a_teacher_without_an_lm_has_samples_too_and_a_student_takes_one(cli, copied, tmp_path):
    config = SystemConfig.read(copied)
    config.with_models({"lm": None}).write(copied)
    assert " 0 samples" not in cli(*flags(copied, tmp_path)).err
    student = nc.System.load(tmp_path / "out", lm=copied / "lm.safetensors")
    assert student.decoder().weights.features.keys() == {"direct", "lm"}


@pytest.mark.parametrize(("enough", "layers"), [(10**6, 2), (10, 1)])
def test_a_student_loses_layers_only_with_enough_text(
    cli, trained, tmp_path, monkeypatch, enough, layers
):
    monkeypatch.setattr(distill, "_LINES_FOR_FEWER_LAYERS", enough)
    monkeypatch.setattr(distill, "_DECODER_LAYERS", 1)
    config, teacher = SystemConfig.read(trained), tmp_path / "teacher"
    model = Model.load(shutil.copytree(trained, teacher) / config.models.direct[0])
    blocks = model.network.decoder.blocks
    model.network.decoder.blocks = torch.nn.ModuleList([blocks[0], copy.deepcopy(blocks[-1])])
    model.network.shape = model.network.shape.model_copy(update={"decoder_layers": 2})
    model.save(teacher / config.models.direct[0])
    cli(*flags(teacher, tmp_path), "--text", toy.write_lines(tmp_path / "de", SOURCES))
    student = Model.load(tmp_path / "out.work/direct/model.safetensors")
    assert student.network.shape.decoder_layers == layers


def test_a_student_of_samples_is_averaged_with_its_teacher(cli, trained, tmp_path):
    for _ in range(2):  # the same command again must not average twice
        cli(*flags(trained, tmp_path))
    run = tmp_path / "out.work/direct"
    learned = tensor_file.read(run / "checkpoint.safetensors", "checkpoint")[1]["best/tokens.table"]
    own, teachers = (
        Model.load(one).network.tokens.table
        for one in (run / "model.safetensors", trained / "direct.safetensors")
    )
    assert not torch.equal(learned, teachers)
    torch.testing.assert_close(own, (learned + teachers) / 2)
