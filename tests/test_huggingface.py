"""Against transformers' own classes, with random weights and real tokenisers."""

import io
import json

import pytest
import sentencepiece
import torch
import toy

import nc

transformers = pytest.importorskip("transformers")
tokenizers = pytest.importorskip("tokenizers")

SOURCES, TARGETS = toy.pairs(6, 3)


def write_marian(folder, source, target, tags=(), seed=0):
    """As OPUS-MT is published: one joint vocabulary, with padding last as the start token."""
    folder.mkdir()
    texts = dict(zip(("de", "en"), toy.pairs(300), strict=True))
    pieces = {}
    for side, language in (("source", source), ("target", target)):
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(texts[language]),
            model_writer=model,
            vocab_size=26 + seed,
            hard_vocab_limit=False,
            minloglevel=2,
        )
        (folder / f"{side}.spm").write_bytes(model.getvalue())
        processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
        pieces |= dict.fromkeys(map(processor.id_to_piece, range(3, len(processor))))
    ids = {piece: i for i, piece in enumerate(["</s>", "<unk>", *tags, *pieces, "<pad>"])}
    (folder / "vocab.json").write_text(json.dumps(ids))
    files = (str(folder / name) for name in ("source.spm", "target.spm", "vocab.json"))
    tokeniser = transformers.MarianTokenizer(*files, source_lang=source, target_lang=target)
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 24}
    config = transformers.MarianConfig(
        vocab_size=len(ids),
        d_model=16,
        activation_function="swish",
        scale_embedding=True,
        pad_token_id=ids["<pad>"],
        decoder_start_token_id=ids["<pad>"],
        init_std=0.3,
        **{f"{side}_{name}": n for side in ("encoder", "decoder") for name, n in sizes.items()},
    )
    torch.manual_seed(seed)
    model = transformers.MarianMTModel(config).eval()
    model.final_logits_bias.normal_(std=0.3)
    for piece in ("<unk>", "<pad>", "▁", *tags):
        model.final_logits_bias[0, ids[piece]] = -20
    model.save_pretrained(folder)
    tokeniser.save_pretrained(folder)
    return model, tokeniser


def write_causal(folder, kind, **sizes):
    learner = tokenizers.ByteLevelBPETokenizer()
    learner.train_from_iterator(
        toy.pairs(300)[1], 280, special_tokens=["</s>"], show_progress=False
    )
    inner = tokenizers.Tokenizer.from_str(learner.to_str())
    tokeniser = transformers.PreTrainedTokenizerFast(tokenizer_object=inner, eos_token="</s>")
    config = transformers.AutoConfig.for_model(kind, vocab_size=280, initializer_range=0.3, **sizes)
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    model.save_pretrained(folder)
    tokeniser.save_pretrained(folder)
    return model, tokeniser


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpt2")
    write_causal(folder, "gpt2", n_embd=16, n_layer=1, n_head=2, n_positions=128)
    return folder


@torch.no_grad()
def seq2seq_log_prob(model, tokeniser, read, predicted):
    batch = tokeniser(read, text_target=predicted, return_tensors="pt")
    return -float(model(**batch).loss) * batch["labels"].numel()


@pytest.mark.parametrize("tag", ["", "eng"])
def test_converted_marian_scores_and_translates_as_transformers_does(cli, tmp_path, gpt2, tag):
    forward = write_marian(tmp_path / "f", "de", "en", [">>eng<<", ">>fra<<"] if tag else [])
    backward = write_marian(tmp_path / "b", "en", "de", seed=2)
    flags = ["convert", "marian", "--direct", tmp_path / "f", "--channel", tmp_path / "b"]
    flags += ["--lm", gpt2, "--out", tmp_path / "out", "--lexicon-sentences", 30]
    if tag:
        assert "eng fra" in cli.refuses(*flags)
    cli(*flags, *(["--direct-tag", tag] if tag else []))
    system = nc.System.load(tmp_path / "out", "cpu")

    greedy = toy.hypotheses(system, SOURCES, mode="direct", beam=1)
    scores = system.score(SOURCES, TARGETS)
    for source, target, best, ours in zip(SOURCES, TARGETS, greedy, scores, strict=True):
        tagged = f">>{tag}<< {source}" if tag else source
        assert ours["direct"] == pytest.approx(seq2seq_log_prob(*forward, tagged, target), abs=1e-3)
        assert ours["channel"] == pytest.approx(
            seq2seq_log_prob(*backward, target, source), abs=1e-3
        )
        model, tokeniser = forward
        batch = tokeniser(tagged, return_tensors="pt")
        most = 2 * batch["input_ids"].numel() + 11
        [theirs] = model.generate(**batch, num_beams=1, min_new_tokens=1, max_new_tokens=most)
        assert best[0].ids == theirs[1:].tolist()
    assert system.translate(["eins"], beam=2)[0].log_probs.keys() == {"direct", "channel", "lm"}


def test_a_channel_scores_as_its_own_loss_with_its_prompt(tmp_path):
    model = write_marian(tmp_path / "b", "en", "de")
    system = nc.System.of_scorers(channel=tmp_path / "b", channel_prompt="ten:", device="cpu")
    for source, target, ours in zip(SOURCES, TARGETS, system.score(SOURCES, TARGETS), strict=True):
        expected = seq2seq_log_prob(*model, f"ten: {target}", source)
        assert ours == {"channel": pytest.approx(expected, abs=1e-3)}


@pytest.mark.parametrize(
    ("kind", "sizes"),
    [
        ("gpt2", {"n_embd": 16, "n_layer": 2, "n_head": 2}),
        ("bloom", {"hidden_size": 16, "n_layer": 2, "n_head": 2}),  # ALiBi: can't read a tree
    ],
)
@torch.no_grad()
def test_an_lm_scores_as_its_own_loss(tmp_path, kind, sizes):
    model, tokeniser = write_causal(tmp_path, kind, **sizes)
    texts = [*TARGETS, TARGETS[0] + " two", TARGETS[0], ""]
    system = nc.System.of_scorers(lm=tmp_path, device="cpu")
    assert system.models.others["lm"]._takes_trees == (kind == "gpt2")
    for text, ours in zip(texts, system.score([""] * len(texts), texts), strict=True):
        ids = torch.tensor([[0, *tokeniser(text)["input_ids"], 0]])
        expected = -float(model(ids, labels=ids).loss) * (ids.numel() - 1)
        assert ours["lm"] == pytest.approx(expected, abs=1e-3)


def test_special_tokens_in_text_are_text_and_long_text_is_not_cut(gpt2):
    system = nc.System.of_scorers(lm=gpt2, device="cpu")
    [special] = system.score_tokens([""], ["one </s> two"])
    assert [piece for piece, _ in special["lm"]].count("</s>") == 1
    fits, too_long = system.score(["", ""], ["x" * 127, "x" * 128])
    assert fits["lm"] < 0
    assert too_long["lm"] is None


@pytest.mark.parametrize("options", [{}, {"exact": True}, {"mode": "rerank", "list_size": 4}])
def test_pretrained_models_join_a_search(trained, gpt2, tmp_path, options):
    write_marian(tmp_path / "b", "en", "de")
    system = nc.System.load(trained, "cpu", channel=tmp_path / "b", lm=gpt2)
    [best] = system.translate(["eins zwei"], lambda_=0.01, **options)
    [scored] = system.score(["eins zwei"], ["one two"])
    assert best.text == "one two"
    assert best.log_probs == pytest.approx(
        scored if "mode" in options else {k: scored[k] for k in best.log_probs}, abs=1e-3
    )


def test_remote_code_and_the_wrong_kind_of_model_are_refused(gpt2, tmp_path):
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(nc.Error, match="cannot load"):
        nc.System.of_scorers(lm=tmp_path)
    assert not (tmp_path / "ran").exists()
    with pytest.raises(nc.Error, match="needs a sequence-to-sequence model"):
        nc.System.of_scorers(channel=gpt2)
