import json
import os
import shutil

import pytest
import torch
import toy

import nc
from nc.interop.fairseq import _unpickle, has_other_codes, read_dictionary
from nc.text.batches import pad

FIXTURES = toy.ROOT / "tests/fixtures/fairseq"


def flags(year, out, folder=None, **changes):
    folder = folder or FIXTURES / year
    given = {"direct": "direct.pt", "channel": "channel.pt", "dicts": "."}
    if year == "2019":
        given |= {"source-codes": "codes.de", "target-codes": "codes.en"}
        given |= {"lm": "lm/lm.pt", "lm-codes": "lm/codes"}
    else:
        given |= {"source-spm": "spm.de.model", "target-spm": "spm.en.model", "lm": "lm.pt"}
    paths = [
        part for name, file in (given | changes).items() for part in (f"--{name}", folder / file)
    ]
    paths += ["--moses", "escape+dashes"] if year == "2019" else []
    return ["convert", "fairseq", *paths, "--out", out, "--lexicon-sentences", 40]


def test_an_lm_on_other_codes_than_the_targets_needs_its_own(cli, tmp_path):
    given = flags("2019", tmp_path / "out", **{"lm-dict": "dict.de.txt"})
    del given[(place := given.index("--lm-codes")) : place + 2]
    assert "give --lm-codes" in cli.refuses(*given)
    english = read_dictionary(FIXTURES / "2019/dict.en.txt", "en", None, FIXTURES / "2019/codes.en")
    assert not has_other_codes(english)


@pytest.mark.parametrize(
    ("name", "message"),
    [("./nowhere", "no lm model"), (FIXTURES / "2022/lm.pt", "convert fairseq")],
)
def test_an_lm_that_is_not_ours_is_named_as_such(cli, name, message):
    assert message in cli.refuses("decode", "--lm", name)


@pytest.mark.parametrize("year", ["2019", "2022"])
def test_converted_models_score_as_in_fairseq_and_translate(cli, tmp_path, year):
    assert "nc.decode --system" in cli(*flags(year, tmp_path / "out")).out
    system = nc.System.load(tmp_path / "out", "cpu")
    rows = list(map(json.loads, (FIXTURES / year / "scores.jsonl").read_text("utf-8").splitlines()))
    sources, targets = ([row.pop(side) for row in rows] for side in ("source", "target"))
    for ours, theirs in zip(system.score(sources, targets), rows, strict=True):
        assert ours == pytest.approx(theirs, abs=1e-3)
    vocabulary = system.models.direct[0].target
    assert list(map(vocabulary.decode, vocabulary.encode(targets))) == targets
    assert system.models.direct[0].lexicon
    for exact in (False, True):
        [best] = system.translate(sources[:1], exact=exact, beam=2, k2=3)
        assert best.text
        assert best.log_probs.keys() == {"direct", "channel", "lm"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"channel": "direct.pt"}, "--channel reads de"),
        ({"lm-dict": "../2019/lm/dict.txt"}, "where its dictionary has"),
        ({"lm": "direct.pt"}, "is a translation model, not a language model"),
        ({"direct": "dict.txt"}, "damaged or no checkpoint"),
        ({"direct": "missing.pt"}, "there is no checkpoint"),
        ({"source-spm": "dict.txt"}, "not a sentencepiece model"),
        ({"lm-dict": "scores.jsonl"}, "line 1: expected a token and its count"),
    ],
)
def test_mixed_up_files_are_refused(cli, tmp_path, changes, message):
    assert message in cli.refuses(*flags("2022", tmp_path / "out", **changes))
    assert not list(tmp_path.iterdir())


def test_dictionaries_and_codes_saved_on_windows_are_the_same(cli, tmp_path):
    folder = shutil.copytree(FIXTURES / "2019", tmp_path / "windows")
    for file in [*folder.glob("dict.*"), *folder.glob("codes.*")]:
        file.write_text(file.read_text("utf-8") + "\n", "utf-8-sig", newline="\r\n")
    cli(*flags("2019", tmp_path / "a"))
    cli(*flags("2019", tmp_path / "b", folder))
    assert len({(tmp_path / out / "direct.safetensors").read_bytes() for out in "ab"}) == 1


@pytest.mark.parametrize(
    ("pieces", "style"), [(["a 1"], "plain"), (["@-@ 9", "&apos;s 8"], "escape+dashes")]
)
def test_a_dictionary_shows_how_moses_was_run(tmp_path, pieces, style):
    dictionary = toy.write_lines(tmp_path / "dict.txt", pieces)
    vocabulary = read_dictionary(dictionary, "en", None, FIXTURES / "2019/codes.en")
    assert vocabulary.segmenter.settings["style"] == style


def test_a_checkpoint_that_would_run_code_is_refused(cli, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": {}, "args": MakesFolder()}, tmp_path / "stranger.pt")
    message = cli.refuses(*flags("2022", tmp_path / "out", direct=tmp_path / "stranger.pt"))
    assert "is refused: loading it would run" in message
    assert not (tmp_path / "ran").exists()


def edited(tmp_path, file, change):
    state = _unpickle(FIXTURES / "2022" / file)
    change(state)
    torch.save({key: state[key] for key in ("model", "cfg")}, tmp_path / file)
    return tmp_path / file


def test_a_tensor_that_we_have_no_place_for_is_refused(cli, tmp_path):
    extra = {"decoder.layers.0.adapter.weight": torch.ones(2)}
    file = edited(tmp_path, "direct.pt", lambda state: state["model"].update(extra))
    assert "has decoder.layers.0.adapter" in cli.refuses(
        *flags("2022", tmp_path / "out", direct=file)
    )


def test_projected_embeddings_are_folded_into_the_tables(cli, tmp_path):
    def project(state):
        weights = state["model"]
        rotation = torch.linalg.qr(
            torch.randn(40, weights["decoder.embed_tokens.weight"].shape[1])
        ).Q
        for name in ("decoder.embed_tokens.weight", "decoder.output_projection.weight"):
            weights[name] = weights[name] @ rotation.T
        weights["decoder.project_in_dim.weight"], weights["decoder.project_out_dim.weight"] = (
            rotation.T,
            rotation,
        )

    cli(*flags("2022", tmp_path / "out", direct=edited(tmp_path, "direct.pt", project)))
    row = json.loads((FIXTURES / "2022/scores.jsonl").read_text("utf-8").splitlines()[0])
    [ours] = nc.System.load(tmp_path / "out").score([row["source"]], [row["target"]])
    assert ours["direct"] == pytest.approx(row["direct"], abs=1e-3)


def test_an_lm_with_a_bos_token_reads_it_before_the_usual_start():
    letters = toy.letters()
    lm, plain = (toy.random_model("lm", None, letters, lead_in=one) for one in (5, None))
    plain.network.shape = plain.network.shape.model_copy(update={"start_id": 5})
    system = toy.system_of([toy.random_model("direct", letters, letters)], lm=lm)
    [best] = system.translate(["ab"], nbest=2)
    fed = pad([[0, *letters.encode([best.text])[0]]])
    expected = float(toy.PLAIN.score(plain.network, None, fed)[0, 1:].sum().detach())
    assert best.log_probs["lm"] == pytest.approx(expected, abs=1e-3)
    assert system.score(["ab"], [best.text])[0]["lm"] == pytest.approx(expected, abs=1e-3)


def test_punctuation_that_a_dictionary_lacks_is_normalised():
    german = read_dictionary(FIXTURES / "2019/dict.de.txt", "de", None, FIXTURES / "2019/codes.de")
    assert german.segmenter.split(["„eins“"]) == german.segmenter.split(['"eins"'])
