"""T5's variants against transformers' own classes, with random weights."""

import contextlib
import io
from itertools import chain
from unittest import mock

import pytest
import sentencepiece
import torch
import toy
from test_backends import run_and_tape

import nc
from nc.backends import cuda, cuda_attention

transformers = pytest.importorskip("transformers")

SOURCES, TARGETS = toy.pairs(5, 3)
# Longer than the reach of the relative positions.
SOURCES[0], TARGETS[0] = (" ".join(side) for side in toy.pairs(4, 7))
PROMPTS = "to English:", "to German:"
VARIANTS = {
    "t5": {"feed_forward_proj": "relu", "d_kv": 8},
    "flan": {"feed_forward_proj": "gated-gelu", "d_kv": 8, "tie_word_embeddings": False},
    "mt5": {"d_kv": 6, "num_decoder_layers": 1},
    "madlad": {"feed_forward_proj": "gated-gelu", "d_kv": 12, "tie_word_embeddings": False},
}


def write_t5(folder, variant):
    """MADLAD has a tag for each language, and its special tokens in another order."""
    ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    ids |= {"unk_id": 0, "pad_id": 1, "eos_id": 2} if variant == "madlad" else {}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*PROMPTS, "Tom 10 20.", *chain(*toy.pairs(300))]),
        model_writer=(pieces := io.BytesIO()),
        vocab_size=70,
        hard_vocab_limit=False,
        character_coverage=1,
        user_defined_symbols=["<2en>", "<2de>"] * (variant == "madlad"),
        minloglevel=2,
        **ids,
    )
    processor = sentencepiece.SentencePieceProcessor(model_proto=pieces.getvalue())
    sizes = {"d_model": 16, "d_ff": 24, "num_layers": 2, "num_heads": 2} | VARIANTS[variant]
    config = transformers.AutoConfig.for_model(
        "mt5" if variant == "mt5" else "t5",
        vocab_size=len(processor) + 3,
        relative_attention_num_buckets=8,
        relative_attention_max_distance=12,
        decoder_start_token_id=0,
        **sizes,
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config).eval().requires_grad_(False)
    for name, weight in model.named_parameters():
        weight += torch.randn_like(weight) * (1 if "relative" in name else 0.2)
    if variant != "t5":
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.shared.weight) / 4, False)
    model.save_pretrained(folder)
    (folder / "spiece.model").write_bytes(pieces.getvalue())
    return model, processor


def convert(cli, folder, variant):
    prompts = ["--direct-prompt", PROMPTS[0], "--channel-prompt", PROMPTS[1]]
    languages = ["--source-language", "de", "--target-language", "eng"]
    flags = [*languages, *prompts * (variant != "madlad"), "--lexicon-sentences", 50]
    cli("convert", "t5", "--direct", folder, *flags, "--out", folder / "system")
    return folder / "system"


@contextlib.contextmanager
def loaded(folder, backend):
    """CUDA's backend runs on the CPU here, with its graphs replayed from a tape."""
    if backend != "cuda":
        yield nc.System.load(folder, "cpu", plain=backend == "plain")
        return
    simulated = cuda.CudaBackend(torch.device("cpu"), torch.float32, None, True)
    simulated._search_limits = lambda: (10**6, 10**9)
    with (
        mock.patch.multiple(torch.cuda, current_stream=mock.Mock(), device=contextlib.nullcontext),
        mock.patch.object(cuda, "graph_recorder", lambda _: mock.Mock(record=run_and_tape)),
        mock.patch.object(cuda_attention, "_BUSY_HEADS", 4),
        mock.patch("nc.system.api.choose_backend", return_value=simulated),
    ):
        yield nc.System.load(folder)


@pytest.mark.parametrize("backend", ["plain", "cpu", "cuda"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_it_scores_and_translates_as_transformers_does(cli, caplog, tmp_path, variant, backend):
    model, processor = write_t5(tmp_path, variant)
    prompts = ("<2en>", "<2de>") if variant == "madlad" else PROMPTS

    def log_probs(prompt, source, ids):
        read = torch.tensor([processor.encode(f"{prompt} {source}", add_eos=True)])
        previous = torch.tensor([[0, *ids[:-1]]])
        return model(input_ids=read, decoder_input_ids=previous).logits[0].log_softmax(-1)

    def of_text(prompt, source, target):
        ids = processor.encode(target, add_eos=True)
        return log_probs(prompt, source, ids)[range(len(ids)), ids].tolist()

    with loaded(convert(cli, tmp_path, variant), backend) as system:
        scored = system.score_tokens(SOURCES, TARGETS)
        greedy = toy.hypotheses(system, SOURCES, mode="direct", beam=1, protect=False)
        searched = toy.hypotheses(system, SOURCES, nbest=3, protect=False)
    vocabulary = system.models.direct[0].target
    unwritten = {vocabulary.pieces[i] for i in vocabulary.never_emitted}
    allowed = [i for i in range(len(processor)) if processor.id_to_piece(i) not in unwritten]
    for source, target, ours, [first], found in zip(
        SOURCES, TARGETS, scored, greedy, searched, strict=True
    ):
        direct, channel = of_text(prompts[0], source, target), of_text(prompts[1], target, source)
        assert [p for _, p in ours["direct"]] == pytest.approx(direct, abs=1e-3)
        assert [p for _, p in ours["channel"]] == pytest.approx(channel, abs=1e-3)
        for one in (first, *found):
            ids = [processor.piece_to_id(vocabulary.pieces[i]) for i in one.ids]
            theirs = log_probs(prompts[0], source, ids)
            total = theirs[range(len(ids)), ids].sum().item()
            assert one.log_probs["direct"] == pytest.approx(total, abs=1e-2)
            if one is first:  # its first tokens and its last may be forced
                assert [allowed[i] for i in theirs[2:-1, allowed].argmax(1)] == ids[2:-1]
    assert "plain PyTorch" not in caplog.text


def test_one_checkpoint_is_stored_once_and_its_prompt_is_no_part_of_the_source(cli, tmp_path):
    _, processor = write_t5(tmp_path, "flan")
    system = nc.System.load(folder := convert(cli, tmp_path, "flan"), "cpu")
    assert {file.name for file in folder.iterdir()} == {"system.toml", "direct.safetensors"}
    direct, channel = system.models.direct[0], system.models.others["channel"].model
    assert direct.network.tokens is channel.network.tokens
    assert direct.lexicon
    lengths = system.decoder(protect=False).search(SOURCES[1:2]).nbest.source_lengths
    assert set(lengths) == {len(processor.encode(SOURCES[1])) + 1}
    [forward], [backward] = (
        system.score(["eins"], ["one"]),
        system.reversed().score(["one"], ["eins"]),
    )
    assert backward == pytest.approx({"direct": forward["channel"], "channel": forward["direct"]})


def test_a_character_that_the_vocabulary_lacks_is_copied(cli, tmp_path):
    write_t5(tmp_path, "t5")
    [best] = nc.System.load(convert(cli, tmp_path, "t5")).translate(["eins Dvořák ¿ zwei"])
    assert (best.text.count("Dvořák"), best.text.count("¿")) == (1, 1)


def test_a_missing_prompt_is_refused(cli, tmp_path):
    write_t5(tmp_path, "t5")
    flags = ["--source-language", "de", "--target-language", "en", "--out", tmp_path / "system"]
    refusal = cli.refuses("convert", "t5", "--direct", tmp_path, *flags)
    assert '--direct-prompt, such as "translate German to English:"' in refusal


def test_training_goes_on_from_it_with_its_prompt(cli, data, tmp_path):
    write_t5(tmp_path, "flan")
    start, out = convert(cli, tmp_path, "flan"), tmp_path / "tuned"
    text = ["--data", data, "--source-language", "de", "--target-language", "en"]
    cli("train", "direct", "--init-from", start, *text, "--steps", 60, "--out", out)
    before, after = (nc.System.load(one, "cpu") for one in (start, out))
    assert after.models.direct[0].prompt == PROMPTS[0]
    [old], [new] = (one.score(SOURCES[1:2], TARGETS[1:2]) for one in (before, after))
    assert new["direct"] > old["direct"] + 5
    assert new["channel"] == pytest.approx(old["channel"], abs=1e-3)


def test_one_checkpoint_serves_both_roles_in_int8(cli, caplog, tmp_path):
    write_t5(tmp_path, "flan")
    system = nc.System.load(convert(cli, tmp_path, "flan"), "cpu", precision="int8")
    for one in (system, system.reversed()):
        [rounded], [exact] = one.rerank(["eins"], [["one"]]), one.score(["eins"], ["one"])
        assert rounded.log_probs == pytest.approx(exact, rel=0.05)
        assert rounded.log_probs != pytest.approx(exact, rel=1e-5)
    assert "plain PyTorch" not in caplog.text


def test_fitting_a_lexicon_in_int8_leaves_the_stored_weights_alone(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("nc.backends._INT8_FROM", {None: 0, "float32": 10**6})
    model, _ = write_t5(tmp_path, "t5")
    system = nc.System.load(convert(cli, tmp_path, "t5"), "cpu", precision="float32")
    stored = system.models.direct[0].network.encoder.blocks[0].feed_forward.up.weight
    assert stored.equal(model.encoder.block[0].layer[1].DenseReluDense.wi.weight)


def test_its_lexicon_takes_no_part_in_the_search(cli, tmp_path):
    write_t5(tmp_path, "t5")
    system = nc.System.load(convert(cli, tmp_path, "t5"), "cpu")
    with mock.patch("nc.decoding.searcher.LexiconScorer.start") as start:
        assert system.translate(SOURCES[1:2])[0].text
    assert system.models.direct[0].lexicon
    assert not start.called
