import errno
import os
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import toy
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import nc
from nc.corpus.mixture import Mixture, Weighted
from nc.corpus.prepared import Corpus
from nc.models.network import Transformer
from nc.storage import tensor_file
from nc.storage.files import exclusive
from nc.text.batches import pad
from nc.training.examples import Batch, Examples, Position
from nc.training.loop import Trainer
from nc.training.loss import Loss
from nc.training.recipe import Recipe, Training
from nc.training.state import changes_since


@pytest.fixture
def flags(data, tmp_path):
    """For a run of 20 steps that crosses epochs, with dropout and accumulation on."""

    def of(name, out, extra=""):
        recipe = toy.RECIPE.replace(
            "dropout = 0.0", "dropout = 0.2\naccumulate = 2\nsave_minutes = 0"
        )
        recipe = recipe.replace("steps = 250", "steps = 20").replace("every = 125", "every = 5")
        (tmp_path / "recipe.toml").write_text(recipe + extra)
        return [
            "train",
            name,
            "--recipe",
            tmp_path / "recipe.toml",
            "--data",
            data,
            "--out",
            tmp_path / out,
            "--device",
            "cpu",
        ]

    return of


def checkpoint(system, name="direct"):
    return tensor_file.read(
        system.with_name(f"{system.name}.work") / name / "checkpoint.safetensors", "checkpoint"
    )


def before_step(monkeypatch, action):
    update = Trainer._update

    def hooked(self, *arguments):
        action(self, self.state.progress.step)
        return update(self, *arguments)

    monkeypatch.setattr(Trainer, "_update", hooked)


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_the_make_targets_learn_a_toy_task(data, tmp_path):
    variables = [f"DATA={data}", f"RECIPE={data}/recipe.toml", f"OUT={tmp_path}/my system"]
    variables += [f"BIN={Path(sys.executable).parent}", "INSTALLED="]
    for target in ("train-lm", "train-direct", "train-channel"):
        made = toy.run_process(["make", "-s", "-C", toy.ROOT, target, *variables], text=True)
        assert made.returncode == 0, made.stderr
    sources, targets = toy.pairs(20, 9)
    command = made.stdout.strip()
    decoded = toy.run_process(["sh", "-c", command], input="\n".join(sources), encoding="utf-8")
    assert sum(map(str.__eq__, decoded.stdout.splitlines(), targets)) >= 18


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, "crash", "full disk"])
def test_an_interrupted_run_ends_with_identical_weights(cli, flags, tmp_path, monkeypatch, stop):
    def write_half(path, content):
        with path.open("wb") as file:
            file.write(content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    def interrupt(trainer, step):
        if step == 8 and stop == "crash":
            raise OSError("killed")
        if step == 8 and stop == "full disk":
            monkeypatch.setattr(Path, "write_bytes", write_half)
        if step == 7 and not isinstance(stop, str):
            os.kill(os.getpid(), stop)

    cli(*flags("direct", "whole"))
    before_step(monkeypatch, interrupt)
    cli.refuses(*flags("direct", "broken"))
    monkeypatch.undo()
    assert "resuming after step 7" in cli(*flags("direct", "broken")).err
    for file in ("/direct.safetensors", ".work/direct/checkpoint.safetensors"):
        assert (tmp_path / f"whole{file}").read_bytes() == (tmp_path / f"broken{file}").read_bytes()
    assert "already trained" in cli(*flags("direct", "broken")).err


def test_infinite_gradients_skip_the_step_and_stop_the_run_if_they_persist(
    cli, flags, tmp_path, monkeypatch
):
    bad, weights = {3}, {}

    def poison(trainer, step):
        table = trainer.state.network.source_table
        weights[step] = table.detach().clone()
        if step in bad:
            table.grad = torch.full_like(table, torch.inf)

    before_step(monkeypatch, poison)
    cli(*flags("direct", "once"))
    assert weights[3].equal(weights[4])
    assert not weights[4].equal(weights[5])

    bad = range(8, 21)
    assert "gradients were not finite" in cli.refuses(*flags("direct", "always"))
    header, tensors = checkpoint(tmp_path / "always")
    assert header["progress"]["step"] == 7
    assert all(tensor.isfinite().all() for tensor in tensors.values())


def test_early_stopping_keeps_the_best_average(cli, flags, tmp_path, monkeypatch):
    averages = {}

    def ruin(trainer, step):
        averages[step] = trainer.state.average.tokens.table.clone()
        if step == 6:
            trainer.state.network.tokens.table.data.normal_(std=10)

    before_step(monkeypatch, ruin)
    cli(*flags("direct", "out", "patience = 2"))
    assert checkpoint(tmp_path / "out")[0]["progress"]["step"] == 15
    kept = nc.System.load(tmp_path / "out", "cpu").models.direct[0].network.tokens.table
    assert kept.equal(averages[6])
    curves = EventAccumulator(str(tmp_path / "out.work/direct/curves")).Reload()
    assert [point.step for point in curves.Scalars("valid/perplexity")] == [5, 10, 15]


def test_other_data_and_a_second_run_are_refused(cli, flags, tmp_path):
    cli(*flags("direct", "out"))
    model = (tmp_path / "out/direct.safetensors").read_bytes()
    other = ["--mono", toy.write_lines(tmp_path / "mono", ["one one"])]
    assert "the data changed" in cli.refuses(*flags("direct", "out"), *other)
    assert "the seed changed" in cli.refuses(*flags("direct", "out"), "--seed", 5)
    with exclusive(tmp_path / "out.work/direct.lock"):
        assert "another run is training direct" in cli.refuses(*flags("direct", "out"))
    assert (tmp_path / "out/direct.safetensors").read_bytes() == model
    cli(*flags("direct", "out"), *other, "--restart")
    assert (tmp_path / "out.work/direct.earlier/checkpoint.safetensors").exists()
    (tmp_path / "out.work/direct/checkpoint.safetensors").unlink()
    assert "no run to resume" in cli.refuses(*flags("direct", "out"))


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("lerning_rate = 1", "did you mean 'learning_rate'"),
        ("patience = -1", "patience: Input should be greater than 0"),
        ("[models.direct]\narchitecture = { widht = 8 }", "did you mean 'width'"),
        ("[models.direct]\narchitecture = { heads = 7 }", "a multiple of heads"),
        ("[models.backward]", "named direct, channel, lm or r2l"),
    ],
)
def test_a_wrong_recipe_is_refused_before_any_work(cli, flags, tmp_path, extra, message):
    assert message in cli.refuses(*flags("direct", "out", extra))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["multi30k", "tatoeba", "wmt17"])
def test_our_recipes_describe_networks(name):
    recipe = Recipe.read(Path("train") / name)
    for model in recipe.models:
        shape = Training.parse(recipe.given(model)).shape(recipe.prepare.vocabulary)
        with torch.device("meta"):
            network = Transformer(shape, recipe.prepare.vocabulary, recipe.prepare.vocabulary)
        assert hasattr(network, "encoder") == (model != "lm")


def test_an_epoch_holds_each_pair_once_and_r2l_reads_backwards(trained):
    corpus = Corpus(next(trained.parent.glob("system.work/corpus-*")))
    examples, seen = Examples(Mixture([Weighted(corpus.folder)]), "train", "r2l"), []
    for index, position in examples.shuffled(300, 1, Position()):
        if position.epoch:
            break
        seen += index.tolist()
    assert sorted(seen) == list(range(1500)) != seen
    assert Examples(Mixture([Weighted(corpus.folder)]), "train", "lm").size > 2900
    target = examples.batch(examples.sides(np.arange(3)), torch.device("cpu")).target.tolist()
    expected = [" ".join(text.split()[::-1]) for text in toy.pairs(3)[1]]
    assert list(map(corpus.vocabulary("target").decode, target)) == expected


def test_adapting_the_lm_gives_a_whole_system_that_prefers_the_domain(
    cli, trained, toy_system, tmp_path
):
    mono = toy.write_lines(tmp_path / "mono.txt", ["seven seven seven", "seven seven"] * 50)
    valid = toy.write_lines(tmp_path / "valid.txt", ["seven seven seven seven"])
    text = ["--mono", mono, "--valid-target", valid, "--steps", 40]
    cli("train", "lm", "--init-from", trained, *text, "--out", tmp_path / "adapted")
    adapted = nc.System.load(tmp_path / "adapted", "cpu")
    before, after = (s.score(["sieben"], ["seven seven"])[0] for s in (toy_system, adapted))
    assert after["lm"] > before["lm"] + 2
    assert after["direct"] == before["direct"]


@pytest.mark.parametrize("name", ["direct", "lm"])
def test_adapting_on_pairs_keeps_the_lexicon_and_the_usual_length(
    cli, trained, toy_system, tmp_path, name
):
    text = toy.write_lines(tmp_path / "pairs.tsv", ["eins\tone"] * 20)
    valid = toy.write_lines(tmp_path / "valid.tsv", ["zwei\ttwo"])
    flags = ["--tsv", text, "--valid-tsv", valid, "--steps", 2, "--out", tmp_path / "out"]
    cli("train", name, "--init-from", trained, *flags)
    adapted = nc.System.load(tmp_path / "out", "cpu")
    assert adapted.config.usual_length == toy_system.config.usual_length
    assert adapted.models.direct[0].lexicon.ids.equal(toy_system.models.direct[0].lexicon.ids)


def test_a_model_that_would_not_fit_the_system_is_refused_before_training(cli, flags, tmp_path):
    cli(*flags("direct", "out"))
    assert "an ensemble needs the same" in cli.refuses(
        *flags("direct-2", "out"), "--vocabulary", 320
    )
    backwards = ["--source-language", "en", "--target-language", "de"]
    assert "reads en, but" in cli.refuses(*flags("r2l", "out"), *backwards)
    assert not (tmp_path / "out.work/r2l").exists()


@pytest.mark.parametrize("dropout", [0, 0.3])
def test_the_consistency_loss_adds_the_divergence_between_two_passes(dropout):
    network = toy.random_model("direct", toy.letters(), toy.letters()).network.train()
    network.set_dropout(dropout)
    rows = pad([[3, 4, 5, 0], [6, 0]])
    batch = Batch(rows, rows.ids, rows.mask.flatten().nonzero()[:, 0])

    def loss(consistency):
        torch.manual_seed(0)
        return Loss(network, toy.PLAIN, 0.1, consistency)(batch).item()

    torch.manual_seed(0)
    twice = pad([[3, 4, 5, 0], [6, 0]] * 2)
    p, q = network.tokens.log_probs(network(twice, twice.ids)[twice.mask]).chunk(2)
    tokens, functional = rows.ids[rows.mask], torch.nn.functional
    entropy = sum(
        functional.cross_entropy(one, tokens, reduction="sum", label_smoothing=0.1)
        for one in (p, q)
    )
    divergence = sum(
        functional.kl_div(a, b, reduction="sum", log_target=True) for a, b in ((p, q), (q, p))
    )
    assert loss(2.5) == pytest.approx((entropy + 2.5 * divergence).item() / 2, rel=1e-5)
    assert (loss(2.5) == pytest.approx(loss(0), rel=1e-5)) == (dropout == 0)


def test_a_checkpoint_that_names_no_consistency_loss_had_none(tmp_path):
    tensor_file.write(file := tmp_path / "checkpoint", "checkpoint", {"identity": {"seed": 1}}, {})
    assert changes_since(file, Training(), {}) == ""
    assert changes_since(file, Training(consistency=2.5), {}) == "consistency"
