"""`build` and `adapt`, and jobs that are stopped."""

import collections
import pathlib
import shutil
import signal
import subprocess
import time
import tomllib
from unittest import mock

import pytest
import toy

import nc
from nc.backends import Backend, choose_backend
from nc.corpus.mixture import Weighted
from nc.corpus.prepared import Corpus
from nc.decoding.decoder import Decoder
from nc.models.model import Model
from nc.storage import tensor_file
from nc.training.recipe import Recipe, Training
from nc.training.settings import Pace, Situation, settings_of
from nc.workflows import back_translation, choosing, plan, schedule
from nc.workflows.texts import Texts
from nc.workflows.workspace import Workspace


def contents(system):
    return {file.name: file.read_bytes() for file in system.iterdir()}


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    folder = toy.write_corpus(tmp_path_factory.mktemp("text"), 500)
    (folder / "recipe.toml").write_text(toy.RECIPE.replace("steps = 250", "steps = 130"))
    return folder


@pytest.fixture(scope="module")
def built(text, tmp_path_factory):
    out = tmp_path_factory.mktemp("built") / "system"
    done = toy.run_process(toy.command(*build(text, out)), text=True)
    assert done.returncode == 0, done.stderr
    return out, done.stderr


def own_corpus(built):
    corpora = built[0].with_suffix(".work").glob("corpus-*")
    return next(one for one in corpora if "mono" in Corpus(one).summary.kept)


def build(text, out):
    return ["build", "--recipe", text / "recipe.toml", "--data", text, "--out", out, "--threads", 1]


def test_build_plans_first_back_translates_and_shares_no_corpus(built):
    out, log = built
    assert log.startswith("the plan takes about")
    assert "| back-translation |" in log
    assert contents(out).keys() == {
        "card.md",
        "system.toml",
        *(f"{n}.safetensors" for n in ("direct", "channel", "lm")),
    }
    [made] = out.with_suffix(".work").glob("text-back-translated-[!v]*/source")
    assert all(line.startswith("¤") for line in made.read_text("utf-8").splitlines())
    assert "500 training pairs" in (out / "card.md").read_text()
    assert nc.System.load(out).translate(["drei eins vier"])[0].text == "three one four"


def test_a_build_that_is_stopped_at_each_stage_ends_as_an_unbroken_one(
    cli, built, text, tmp_path, monkeypatch
):
    def stop_at_call(owner, name, number):
        original, calls = getattr(owner, name), iter(range(1, 10**6))

        def stopping(*arguments, **keywords):
            if next(calls) == number:
                raise KeyboardInterrupt
            return original(*arguments, **keywords)

        monkeypatch.setattr(owner, name, stopping)

    for stop in [
        (schedule.Run, "train", 2),
        (Decoder, "__call__", 3),
        (schedule.Run, "train", 4),
        (choosing._Contest, "enter", 2),
    ]:
        monkeypatch.setattr(back_translation, "_LINES_AT_ONCE", 300)
        stop_at_call(*stop)
        assert cli.attempt(*build(text, tmp_path / "out")).status == 130
        monkeypatch.undo()
    cli(*build(text, tmp_path / "out"))
    assert contents(tmp_path / "out") == contents(built[0])


def test_a_rebuild_mends_damage_and_loses_no_model(cli, built, text, trained, tmp_path):
    shutil.copytree(built[0].parent, tmp_path, dirs_exist_ok=True)
    out, whole = tmp_path / "system", contents(built[0])
    again = cli(*build(text, out)).err
    assert (again.count("already trained"), again.count("already tuned")) == (4, 1)

    (out / "system.toml").write_text("[")
    (out / "direct.safetensors").unlink()
    cli(*build(text, out))
    assert contents(out) == whole

    shutil.copy(trained / "lm.safetensors", out)
    log = cli(*build(text, out), "--steps", 3, "--seed", 7).err
    assert f"the earlier system is kept in {tmp_path / 'system.earlier-2'}" in log
    assert "too weak" in log
    assert "tuned CH" not in log
    assert contents(tmp_path / "system.earlier-2") == whole | {
        "lm.safetensors": (trained / "lm.safetensors").read_bytes()
    }


def test_runs_side_by_side_keep_to_their_time_and_end_with_their_parent(text, tmp_path):
    (tmp_path / "recipe.toml").write_text(toy.RECIPE + "save_minutes = 0\n")
    flags = ["--recipe", tmp_path / "recipe.toml", "--data", text, "--threads", 2, "--minutes", 0.5]
    command = toy.command("build", *flags, "--out", tmp_path / "out")
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        deadline = time.monotonic() + 60
        while len(list(tmp_path.glob("out.work/*/checkpoint.safetensors"))) < 2:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        process.kill()
        process.communicate(timeout=30)  # which waits for all that hold the pipe
    done = toy.run_process(command, text=True)
    assert done.returncode == 0, done.stderr
    assert "the plan takes about 30 s" in done.stderr
    assert "resuming after step" in done.stderr
    assert "train direct-both-ways, lm" in done.stderr


def test_one_network_learns_both_directions_and_starts_the_channel(built, tmp_path):
    corpus = own_corpus(built)
    recipe = Recipe.parse(tomllib.loads(toy.RECIPE))

    def trained(name, changes, **how):
        settings = settings_of(
            recipe.given(name) | changes, Situation(Corpus(corpus).summary, "cpu")
        )
        (run := schedule.Run(tmp_path / name, settings, [Weighted(corpus)], **how)).train(toy.PLAIN)
        return run.result

    both = trained("direct", {"steps": 500}, both_ways=True)
    # One update has no warm-up, and at the full rate Adam would shake every weight by that much.
    channel = trained("channel", {"steps": 1, "learning_rate": 1e-6}, start=both, turns_start=True)
    sources, targets = toy.pairs(20, 9)
    for file, lines, expected in ((both, sources, targets), (channel, targets, sources)):
        found = toy.system_of([Model.load(file)]).translate(lines, protect=False)
        assert sum(one.text == text for one, text in zip(found, expected, strict=True)) >= 15


@pytest.mark.parametrize(
    ("minutes", "has_own", "expected"), [(1, False, 0.1), (1, True, 0.2), (99, False, 0.2)]
)
def test_a_budget_that_is_too_short_to_overfit_in_gets_light_dropout(
    built, minutes, has_own, expected
):
    summary = Corpus(own_corpus(built)).summary
    given = {"role": "direct", "preset": "small"} | ({"dropout": 0.2} if has_own else {})
    situation = Situation(summary, "cpu", pace=Pace(minutes, 6 * minutes, 2, 1))
    assert settings_of(given, situation).dropout == expected
    for begun in (0.1, 0.2):  # a run goes on as it began, whatever its pace is now
        resumed = settings_of(given, situation._replace(begun={"dropout": begun}))
        assert resumed.dropout == (0.2 if has_own else begun)


def test_adapt_teaches_a_weak_direct_model_from_target_text_alone(
    cli, copied, data, toy_system, tmp_path
):
    weak = ["--recipe", data / "recipe.toml", "--data", data, "--steps", 50]
    cli("train", "direct", *weak, "--out", tmp_path / "weak")
    for name in ("direct", "direct-2"):
        shutil.copy(tmp_path / "weak/direct.safetensors", copied / f"{name}.safetensors")
    before = contents(copied)
    flags = ["adapt", "--system", copied, "--mono", data / "mono.en", "--steps", 200]
    flags += ["--valid-source", data / "valid.de", "--valid-target", data / "valid.en"]
    result = cli(*flags, "--out", tmp_path / "out")
    rows = toy.stages(result.err)
    assert [row[0] for row in rows] == [
        "the original system",
        "back-translation",
        "channel adapted",
        "lm adapted",
        "tuned",
        "with the original for other text",
    ]
    kept = [float(row[2]) for row in rows[:-1] if row[4] == "kept"]
    assert kept == sorted(kept)
    assert rows[1][4] == "kept"
    assert float(rows[1][1]) > float(rows[0][1]) + 5
    adapted = nc.System.load(tmp_path / "out")
    assert (tmp_path / "out.work/direct-2-fine-tuned/model.safetensors").exists()
    assert adapted.models.parts == toy_system.models.parts
    assert contents(copied) == before
    assert "¤" not in next(tmp_path.glob("out.work/text-back-translated-[!v]*/source")).read_text(
        "utf-8"
    )
    assert "another folder" in cli.refuses(*flags, "--out", copied)


def test_bundled_names_the_bundled_system_and_is_never_written_to(cli, tmp_path):
    source, reference = (
        toy.write_lines(tmp_path / "de", ["Danke."]),
        toy.write_lines(tmp_path / "en", ["Thanks."]),
    )
    flags = ["--system", "bundled", "--source", source, "--reference", reference, "--trials", 10]
    assert "nothing was saved" in cli("tune", *flags).err
    mono = toy.write_lines(tmp_path / "mono", ["Hello there."])
    cli(
        "train",
        "lm",
        "--init-from",
        "bundled",
        "--mono",
        mono,
        "--valid-target",
        reference,
        "--steps",
        1,
        "--out",
        tmp_path / "out",
    )
    assert nc.System.load(tmp_path / "out").models.parts == {"DIR", "CH", "LM"}


def test_a_stopped_decode_goes_on_where_it_was_unless_anything_changed(
    cli, trained, tmp_path, monkeypatch
):
    sources, targets = toy.pairs(30, 7)
    flags = [
        "decode",
        "--system",
        trained,
        "-i",
        toy.write_lines(tmp_path / "de", sources),
        "-o",
        tmp_path / "en",
    ]
    decode, seen = Decoder.__call__, []

    def stopping(self, lines, draws):
        if len(seen) == 20:
            seen.append("stop")
            raise KeyboardInterrupt
        seen.extend(lines := list(lines))
        return decode(self, lines, draws)

    monkeypatch.setattr(Backend, "lines_at_once", 10)
    monkeypatch.setattr(Decoder, "__call__", stopping)
    for more, rest in (
        ([], sources[20:]),
        (["--beam", 4], sources),
        (["--source-language", "de-CH"], sources),
    ):
        seen.clear()
        cli.refuses(*flags)
        assert "of 30 lines" in cli(*flags, *more).err
        assert seen[21:] == rest
        assert (tmp_path / "en").read_text().splitlines() == targets
    assert sorted(path.name for path in tmp_path.iterdir()) == ["de", "en"]


def test_samples_follow_the_model_and_their_seed(bundled):
    line = "Ich bin müde."
    drawn = [bundled.translate([line], sample=True, seed=seed)[0] for seed in range(60)]
    [(text, count)] = collections.Counter(one.text for one in drawn).most_common(1)
    [scored] = bundled.score([line], [text])
    assert count / 60 == pytest.approx(2.718 ** scored["direct"], abs=0.2)
    assert count < 60
    assert (
        bundled.translate(["Wo ist mein Buch?", line], sample=True, seed=3)[1].text == drawn[3].text
    )


def test_build_fine_tunes_every_translator_by_one_table_of_the_recipe(cli, text, tmp_path):
    recipe = (text / "recipe.toml").read_text().partition("[models")[0]
    tables = "".join(f"[models.{name}]\n" for name in ("r2l", "direct", "direct-2", "channel"))
    (tmp_path / "recipe.toml").write_text(
        f"{recipe}\n{tables}[models.direct-fine-tuned]\nsteps = 7"
    )
    cli(
        "build",
        "--recipe",
        tmp_path / "recipe.toml",
        "--data",
        text,
        "--out",
        tmp_path / "out",
        "--threads",
        1,
    )
    for name in ("direct", "direct-2", "r2l"):
        checkpoint = tmp_path / f"out.work/{name}-fine-tuned/checkpoint.safetensors"
        assert tensor_file.read(checkpoint, "checkpoint")[0]["progress"]["step"] == 7
    assert len(nc.System.load(tmp_path / "out").models.direct) == 2


def costs(seconds_a_line):
    return [
        plan.DecodingCost("back-translate {} lines", 120_000, 1, 0.15, 1.3, 0.00025),
        plan.TrainingCost("train", 1, 1, seconds_a_line),
        plan.DecodingCost("tune on {}", 1000, 20, 0.25, 90, 0.015),
    ]


def test_a_plan_leaves_the_host_its_time_however_fast_training_is():
    planned = plan.planned(costs(1e-9), budget=10)
    assert planned[0] == ("back-translate 120,000 lines", pytest.approx(0.5), 120_000)
    assert sum(one.minutes for one in planned) == pytest.approx(10)


def test_a_budget_that_is_too_short_gets_the_smallest_plan():
    first, training, last = plan.planned(costs(1.0), budget=0.1)
    assert (first.lines, last.lines, training.minutes) == (1, 20, pytest.approx(0.02))


@pytest.mark.parametrize(("elapsed", "expected"), [(0, 8), (11, 8), (13, 6), (60, 4)])
def test_the_last_training_makes_up_for_a_late_start(elapsed, expected):
    steps = [("first", 10), ("back-translate", 1, 100), ("last", 8), ("tune", 1, 100)]
    planned = [plan.Allowance(*step) for step in steps]
    assert [plan.in_time(planned, i, elapsed).minutes for i in range(4)] == [10, 1, expected, 1]


@pytest.mark.parametrize(("preset", "lanes"), [("small", 2), ("big", 1)])
def test_big_models_train_one_after_another(built, tmp_path, preset, lanes):
    corpora = [Weighted(own_corpus(built))]
    runs = [schedule.Run(tmp_path / name, Training(preset=preset), corpora) for name in "ab"]
    assert schedule.Lanes(runs, [1, 1], choose_backend("cpu", 2), has_budget=True).count == lanes


@pytest.mark.parametrize(("most", "expected"), [(99, [99]), (70, [70]), (7, [7]), (297, [100] * 3)])
def test_as_many_lines_are_back_translated_as_were_planned(text, trained, tmp_path, most, expected):
    toy.write_lines(tmp_path / "mono.en", (f"{x} {i}" for i, x in enumerate(toy.pairs(100, 5)[1])))
    recipe = Recipe.parse(tomllib.loads(toy.RECIPE))
    data = recipe.data.in_folder(text).model_copy(update={"mono": [str(tmp_path / "mono.en")]})
    work = Workspace(tmp_path / "out")
    job = mock.Mock(work=work, texts=Texts(recipe.model_copy(update={"data": data}), work))
    with mock.patch.object(back_translation, "reverse_system") as reverse:
        reverse().decoder.return_value = lambda lines, _: [mock.Mock(text=line) for line in lines]
        step = back_translation.BackTranslate(trained / "channel.safetensors")
        step.run(job, plan.Allowance("", 1, most))
    made = [file.read_text().splitlines() for file in work.folder.glob("back-*/?.txt")]
    assert list(map(len, made)) == expected
    assert int(made[0][-1].split()[-1]) > 80


def test_a_stop_before_the_output_is_renamed_loses_nothing(cli, trained, tmp_path, monkeypatch):
    source, replace = toy.write_lines(tmp_path / "de", toy.pairs(3)[0]), pathlib.Path.replace
    flags = ["decode", "--system", trained, "-i", source, "-o", tmp_path / "en"]

    def stopping(draft, path):
        if path.name == "en":
            raise KeyboardInterrupt
        return replace(draft, path)

    with monkeypatch.context() as patch:
        patch.setattr(pathlib.Path, "replace", stopping)
        cli.refuses(*flags)
    assert "going on after line 3" in cli(*flags).err


def test_a_signal_that_a_library_turns_into_an_error_is_still_a_stop(cli, monkeypatch):
    def load(path):
        try:
            signal.raise_signal(signal.SIGTERM)
        except KeyboardInterrupt:
            raise nc.Error(f"{path} is damaged") from None

    monkeypatch.setattr(Model, "load", load)
    assert cli.refuses("decode") == "noisy-channel: stopped"


def test_our_recipes_can_be_named_anywhere(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = toy.write_lines(tmp_path / "de", ["Danke."])
    for name in ("decode/dir-lm.toml", "decode/dir-lm"):
        assert "lm=" in cli("decode", "-i", source, "--recipe", name, "--format", "moses").out
