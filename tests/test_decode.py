import gzip
import json
import select
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import torch
import toy

import nc
from nc import limits
from nc.models.model import Model
from nc.system.config import BUNDLED


@pytest.fixture
def decode(cli, trained, tmp_path):
    def run(lines, *flags, system=trained, through=cli):
        source = toy.write_lines(tmp_path / "input", lines)
        device = [] if "--device" in flags else ["--device", "cpu"]
        return through("decode", "--system", system, "-i", source, *device, *flags)

    return run


def test_the_bundled_system_is_small_tuned_and_translates(bundled, caplog):
    assert sum(file.stat().st_size for file in BUNDLED.iterdir()) <= 20_000_000
    [best] = bundled.translate(["Wo ist der Bahnhof?"])
    assert "station" in best.text
    assert best.log_probs.keys() == {"direct", "channel", "lm"}
    assert bundled.config.is_tuned(bundled.models.feature_set(None, "online"))


def test_a_line_of_three_sentences_comes_out_with_all_three(bundled):
    sentences = ["Ich bin müde.", "Tom hat einen Hund.", "Wo ist mein Buch?"]
    *each, whole = bundled.translate([*sentences, " ".join(sentences)])
    assert whole.text == " ".join(one.text for one in each)
    assert whole.score == pytest.approx(sum(one.score for one in each))
    assert whole.log_probs["lm"] == pytest.approx(sum(one.log_probs["lm"] for one in each))


def test_a_split_lines_nbest_list_has_the_best_combinations(bundled):
    first, second, both = bundled.translate(
        ["Guten Morgen!", "Bis bald!", "Guten Morgen! Bis bald!"], nbest=4
    )
    sums = sorted((a.score + b.score for a in first.nbest for b in second.nbest), reverse=True)
    assert [one.score for one in both.nbest] == pytest.approx(sums[:4])


def test_a_line_written_to_an_open_pipe_is_answered_at_once():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-m", "nc.decode"], **pipes) as process:
        for line, word in (
            (b"Wo ist der Bahnhof?\n", b"station"),
            (b"Ich habe einen Hund.\n", b"dog"),
        ):
            process.stdin.write(line)
            process.stdin.flush()
            assert select.select([process.stdout], [], [], 90)[0]
            assert word in process.stdout.readline()
    assert process.returncode == 0


def test_output_is_in_input_order_with_blanks_in_place(decode):
    sources, targets = toy.pairs(30, 7)
    for place, blank in ((0, ""), (5, "  "), (6, "\u200b"), (33, "\t")):
        sources.insert(place, blank)
        targets.insert(place, "")
    assert decode(sources).out.splitlines() == targets
    assert decode(["", " "]).out == "\n\n"
    assert decode([]).out == ""
    rows = decode(["", "eins zwei"], "--format", "moses", "--nbest", 2).out.splitlines()
    assert [row.split(" ||| ")[0] for row in rows] == ["0", "1", "1"]


def test_a_5000_token_line_is_translated_whole(decode):
    sources, targets = toy.pairs(1500, 7)
    first, long, last = decode(["eins zwei", " ".join(sources), "drei vier"]).out.splitlines()
    assert (first, last) == ("one two", "three four")
    assert len(long.split()) == pytest.approx(len(" ".join(targets).split()), rel=0.1)


def test_lengths_at_the_models_limit_and_one_past_it():
    system, longest = toy.random_system(), "a" * (limits.SEQUENCE_TOKENS - 1)
    at, source_past, target_past = system.score(
        [longest, longest + "a", "a"], [longest, "a", longest + "a"]
    )
    assert all(value < 0 for value in at.values())
    assert [name for name, value in source_past.items() if value] == ["lm"]
    assert set(target_past.values()) == {None}


def test_jsonl_and_compressed_output(decode, tmp_path):
    decode(
        ["eins zwei"], "--format", "jsonl", "--nbest", 3, "--lambda", 0.2, "-o", tmp_path / "o.gz"
    )
    record = json.loads(gzip.decompress((tmp_path / "o.gz").read_bytes()))
    direct, channel, lm = (record["log_probs"][name] for name in ("direct", "channel", "lm"))
    assert record["score"] == pytest.approx((direct + 0.2 * (channel + lm)) / 3 / 3**0.15)
    assert [one["text"] for one in record["nbest"]][:1] == [record["text"]] == ["one two"]
    assert len(record["nbest"]) == 3


@pytest.mark.parametrize(
    "recipe", sorted((toy.ROOT / "src/nc/recipes/decode").iterdir()), ids=lambda path: path.stem
)
def test_each_recipe_reranks_and_all_but_right_to_left_run_online(decode, cli, recipe):
    record = json.loads(decode(["eins zwei"], "--recipe", recipe, "--format", "jsonl").out)
    parts = {"ch": "channel", "dir": "direct", "lm": "lm", "rl": "r2l"}
    assert record["log_probs"].keys() == {parts[p] for p in recipe.stem.split("-") if p in parts}
    online = ["--recipe", recipe, "--mode", "online"]
    if "rl" in recipe.stem:
        assert "can't score a prefix" in decode(["eins zwei"], *online, through=cli.refuses)
    else:
        assert record["text"] == decode(["eins zwei"], *online).out.strip() == "one two"


def test_the_channel_model_translates_back(decode):
    assert decode(["one two three"], "--reverse").out == "eins zwei drei\n"


def test_an_untuned_system_says_so_once(decode):
    assert decode(["eins zwei"]).err.count("untuned") == 1
    assert "untuned" in decode(["eins zwei"], "--lenpen", 1, "--lm-weight", 1).err
    assert "untuned" not in decode(["eins zwei"], "--lambda", 1).err
    assert "untuned" not in decode(["eins zwei"], "--mode", "direct").err


@pytest.mark.skipif(not Path("/dev/shm").is_dir(), reason="needs /dev/shm")
def test_a_file_in_shared_memory_is_replaced_like_any_other(decode):
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as earlier:
        for _ in range(2):
            decode(["eins zwei"], "-o", earlier.name)
        assert Path(earlier.name).read_text() == "one two\n"


def test_explain_gives_shares_and_finds_what_was_left_out(decode):
    # A strong push towards short output makes the translation drop words.
    flags = ["--explain", "--beam", 20, "--lenpen", -10, "--lambda", 0.01]
    record = json.loads(decode(["eins zwei drei vier fünf"], *flags, "--format", "jsonl").out)
    explanation = record["explanation"]
    assert sum(explanation["shares"].values()) == pytest.approx(record["score"])
    assert explanation["direct_choice"] == "one two three four five"
    flagged = [toy.DICTIONARY[word] for word, _ in explanation["unaccounted"]]
    assert set(flagged) - set(record["text"].split())
    shown = decode(["eins zwei drei vier fünf"], *flags).out
    assert "plain beam" in shown
    assert "unaccounted for: " in shown
    assert "unaccounted" not in decode(["eins zwei drei"], "--explain").out


@pytest.mark.parametrize("flags", [["--explain"], ["--format", "jsonl"], ["--format", "moses"]])
def test_terminal_escapes_and_line_ends_never_reach_the_output(decode, flags):
    out = decode(["eins \x1b[2J zwei\u2028\x9b </s> drei"], *flags).out
    assert out.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--beam", 0], "--beam: Input should be greater than or equal to 1"),
        (["--beam", 10**9], "less than or equal to 1000"),
        (["--k2", 10**9], "less than or equal to 200"),
        (["--nbest", 10**9], "less than or equal to 1000"),
        (["--lm-weight", "nan"], "--lm-weight"),
        (["--mode", "fast"], "mode: Input should be 'online'"),
        (["--bean", 3], "--beam"),
        (["--exact", "--mode", "rerank"], "exact is a kind of online search"),
        (["--models", "DIR+XY"], "unknown models"),
        (["--mode", "direct", "--lm-weight", 1], "has no such model"),
        (["--encoding", "rot13"], "unknown encoding"),
        (["--recipe", "missing.toml"], "missing.toml: No such file"),
        (["--device", f"cuda:{torch.cuda.device_count()}"], "use --device cpu"),
        (["--lm", "missing.safetensors"], "there is no model file"),
    ],
)
def test_bad_flags_get_one_line_and_leave_the_output_alone(decode, cli, tmp_path, flags, message):
    output = toy.write_lines(tmp_path / "output", ["precious"])
    assert message in decode(["eins"], "-o", output, *flags, through=cli.refuses)
    assert output.read_text() == "precious\n"


def test_bad_input_leaves_the_output_alone(cli, trained, tmp_path):
    output = toy.write_lines(tmp_path / "output", ["precious"])
    (tmp_path / "latin").write_bytes("eins\nfünf\n".encode("cp1252"))
    flags = ["decode", "--system", trained, "-o", output, "-i"]
    assert "latin, line 2" in cli.refuses(*flags, tmp_path / "latin")
    assert "missing: No such file" in cli.refuses(*flags, tmp_path / "missing")
    assert "also an input" in cli.refuses(*flags, output)
    assert output.read_text() == "precious\n"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["latin", "output"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"channel.safetensors"', '"direct.safetensors"', "reads de, but this system's channel"),
        ('"lm.safetensors"', '"channel.safetensors"', "the lm role needs a language model"),
        ('"direct.safetensors"', '"r2l.safetensors"', "is a right-to-left model"),
        ('"lm.safetensors"', '"../lm.safetensors"', "outside the system's folder"),
        ("format = 3", "format = 4", "has format 4"),
        ("channel =", "chanel =", "did you mean 'channel'"),
        ("[models]", "[models", "not valid TOML"),
    ],
)
def test_a_wrongly_edited_system_is_refused(copied, old, new, message):
    (copied / "system.toml").write_text((copied / "system.toml").read_text().replace(old, new))
    with pytest.raises(nc.Error, match=message):
        nc.System.load(copied)


def test_an_ensemble_needs_one_vocabulary(copied):
    model = Model.load(copied / "direct-2.safetensors")
    model.target.pieces[2:4] = model.target.pieces[3:1:-1]
    model.save(copied / "direct-2.safetensors")
    with pytest.raises(nc.Error, match="different vocabularies"):
        nc.System.load(copied)


def test_score_streams_pairs_tokens_and_perplexity(cli, trained, tmp_path):
    source = toy.write_lines(tmp_path / "de", ["eins zwei", "eins zwei", "x" * 300_000])
    target = toy.write_lines(tmp_path / "en", ["one two", "nine ten", "one"])
    flags = ["score", "--system", trained, "--target", target]
    result = cli(*flags, "--source", source, "--tokens")
    right, wrong, huge = map(json.loads, result.out.splitlines())
    assert right["direct"] > wrong["direct"] + 5
    assert right["channel"] > wrong["channel"] + 5
    assert [piece for piece, _ in right["tokens"]["channel"]] == ["▁eins", "▁zwei", "</s>"]
    assert sum(p for _, p in right["tokens"]["lm"]) == pytest.approx(right["lm"])
    assert huge["direct"] is None
    assert "lm: perplexity" in result.err
    assert json.loads(cli(*flags).out.splitlines()[0]) == {
        "lm": pytest.approx(right["lm"], abs=1e-4)
    }


def test_the_api_refuses_what_it_would_misread(toy_system):
    with pytest.raises(nc.Error, match="not one string"):
        toy_system.translate("eins")
    with pytest.raises(nc.Error, match="did you mean 'lm_weight'"):
        toy_system.translate(["eins"], lm_wieght=1)
    with pytest.raises(nc.Error, match="2 sources and 1 targets"):
        toy_system.score(["eins", "zwei"], ["one"])
