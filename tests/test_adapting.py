"""`adapt` with whatever text a user has, and what it must not forget."""

import tarfile

import numpy as np
import pytest
import torch
import toy

import nc
from nc.corpus.mixture import Chained, Mixture, Weighted
from nc.models.model import Model
from nc.text.batches import Ragged
from nc.training import low_rank, settings
from nc.training.recipe import Recipe
from nc.workflows.workspace import Workspace

DOMAIN = {"Knoten": "node", "Szene": "scene", "Spur": "track", "Ebene": "layer", "Maske": "mask"}
VERBS = {"hinzufügen": "Add", "löschen": "Delete", "umbenennen": "Rename", "sperren": "Lock"}
UNITS = [
    (f"{noun}{more} {verb}", f"{action} {thing}{others}")
    for noun, thing in DOMAIN.items()
    for more, others in [("", ""), *((f" und {n}", f" and {t}") for n, t in DOMAIN.items())]
    for verb, action in VERBS.items()
]
EVERYDAY = ["Wo ist der Bahnhof?", "Ich habe gestern meinen Hund verloren.", "Sie trinkt gern Tee."]


@pytest.fixture(scope="module")
def adapted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapted")
    memory = toy.write_lines(folder / "memory.tsv", map("\t".join, UNITS[1:]))
    glossary = toy.write_lines(folder / "terms.tsv", ["Löffel\tladle"])
    recipe = toy.write_lines(folder / "recipe.toml", ["[training]", "batch_tokens = 300"])
    flags = ["--pairs", memory, "--glossary", glossary, "--recipe", recipe, "--steps", 40]
    done = toy.run_process(toy.command("adapt", *flags, "--out", folder / "system"), text=True)
    assert done.returncode == 0, done.stderr
    return folder / "system", done.stderr


def test_pairs_alone_teach_a_domain_and_nothing_is_forgotten(adapted, bundled):
    folder, log = adapted
    assert "20 pairs were set aside" in log
    assert "general text" in (folder / "card.md").read_text()
    system = nc.System.load(folder, "cpu")
    found = [one.text for one in system.translate([UNITS[0][0], *EVERYDAY])]
    assert found == [UNITS[0][1], *(one.text for one in bundled.translate(EVERYDAY))]
    assert system.score(EVERYDAY[:1], ["Where?"]) == bundled.score(EVERYDAY[:1], ["Where?"])
    backwards = [
        one.reversed().translate(["Where is my dog?"])[0].text for one in (system, bundled)
    ]
    assert backwards[0] == backwards[1]


def test_the_glossary_stays_with_the_system_and_the_pairs_do_not(adapted):
    folder, _ = adapted
    assert "ladle" in nc.System.load(folder, "cpu").translate(["Wo ist der Löffel?"])[0].text
    assert not any(b"Maske sperren" in file.read_bytes() for file in folder.iterdir())


def test_a_student_of_an_adapted_system_keeps_its_glossary(adapted, cli, tmp_path):
    cli("distill", "--system", adapted[0], "--minutes", 0.05, "--out", tmp_path / "fast")
    assert "ladle" in nc.System.load(tmp_path / "fast").translate(["Wo ist der Löffel?"])[0].text


def test_monolingual_text_alone_and_a_tiny_budget_give_a_system(cli, trained, data, tmp_path):
    flags = ["--system", trained, "--mono", data / "mono.en", "--minutes", 0.02]
    log = cli("adapt", *flags, "--out", tmp_path / "out").err
    assert "monolingual lines were set aside" in log
    assert "the channel model made the validation text's sources" in log
    assert nc.System.load(tmp_path / "out").translate(["drei eins"])[0].text == "three one"


def test_monolingual_text_that_filters_to_nothing_is_refused_at_once(cli, trained, data, tmp_path):
    flags = ["--valid-source", data / "valid.de", "--valid-target", data / "valid.en"]
    flags += ["--system", trained, "--mono", data / "valid.en", "--out", tmp_path / "out"]
    for pairs in ([], ["--source", data / "train.de", "--target", data / "train.en"]):
        assert "mono: kept 0" in cli.refuses("adapt", *flags, *pairs)
    assert not list(tmp_path.glob("*/*/checkpoint*"))


def test_a_wide_model_is_trained_through_updates_of_low_rank(
    cli, copied, data, tmp_path, monkeypatch
):
    monkeypatch.setattr(settings, "WIDE", 32)
    flags = ["--system", copied, "--source", data / "train.de", "--target", data / "train.en"]
    cli("adapt", *flags, "--steps", 5, "--out", tmp_path / "out", "--threads", 1)
    files = copied / "direct.safetensors", tmp_path / "out.work/direct-fine-tuned/model.safetensors"
    before, after = (Model.load(file).network.state_dict() for file in files)
    assert torch.equal(before["tokens.table"], after["tokens.table"])
    change = (after[name := "decoder.blocks.0.feed_forward.up.weight"] - before[name]).double()
    assert torch.linalg.matrix_rank(change, atol=1e-6) == 16


def test_merged_updates_give_what_they_gave_apart():
    network = toy.random_model("lm", None, toy.letters()).network
    low_rank.add_updates(network, 2, 0)
    for weight in (one for one in network.parameters() if one.requires_grad):
        weight.data.normal_(0, 0.1)
    apart = network(None, tokens := torch.tensor([[3, 4, 5]]))
    low_rank.merge_updates(network)
    torch.testing.assert_close(network(None, tokens), apart)


def test_an_epoch_has_each_corpus_as_often_as_its_weight_says(data, tmp_path):
    recipe = Recipe.read(data / "recipe.toml")
    folder = (
        Workspace(tmp_path / "a")
        .corpus(recipe.model_copy(update={"data": recipe.data.in_folder(data)}))
        .folder
    )
    stores = Chained([Ragged.of([[1]] * 10), Ragged.of([[2, 2]] * 100)])
    rows = Mixture([Weighted(folder, 2.5), Weighted(folder, 0.2)]).epoch(
        stores, np.random.default_rng(0)
    )
    assert np.bincount(stores.take(rows.astype(int)).lengths()).tolist() == [0, 25, 20]


def test_a_build_that_format_2_left_unfinished_goes_on(cli, tmp_path, monkeypatch):
    with tarfile.open(toy.ROOT / "tests/fixtures/format-2/unfinished-build.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    log = cli("build", "--recipe", "data/recipe.toml", "--data", "data", "--out", "system").err
    assert log.count("already trained") == 2
    assert "direct-fine-tuned: resuming after step 100" in log


def test_tuning_and_training_on_know_of_the_router(adapted, cli, tmp_path):
    sources = toy.write_lines(tmp_path / "de", [UNITS[0][0], *EVERYDAY])
    references = toy.write_lines(tmp_path / "en", [UNITS[0][1], "A", "B", "C"])
    flags = ["--source", sources, "--reference", references, "--trials", 10, "--mode", "direct"]
    assert (
        "1 of 4 lines" in cli("tune", "--system", adapted[0], *flags, "--out", tmp_path / "a").err
    )
    assert nc.System.load(tmp_path / "a").general
    flags = ["--mono", toy.write_lines(tmp_path / "mono", ["Hi."]), "--valid-target", references]
    cli("train", "lm", "--init-from", adapted[0], *flags, "--steps", 1, "--out", tmp_path / "b")
    assert not nc.System.load(tmp_path / "b").general


@pytest.mark.parametrize(
    ("verb", "flag"), [("adapt", "--pairs"), ("adapt", "--mono"), ("distill", "--text")]
)
def test_text_in_the_other_language_is_refused_with_no_validation_text(cli, tmp_path, verb, flag):
    rows = (toy.ROOT / "tests/fixtures/everyday.tsv").read_text("utf-8").splitlines()
    columns = {"--pairs": slice(None, None, -1), "--mono": slice(1), "--text": slice(1, 2)}[flag]
    file = toy.write_lines(tmp_path / "text", ("\t".join(row.split("\t")[columns]) for row in rows))
    assert "and has to be in" in cli.refuses(verb, flag, file, "--out", tmp_path / "out")
