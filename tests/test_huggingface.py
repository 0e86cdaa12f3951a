"""Against transformers' own classes, with random weights and real tokenisers."""

import io
import json

import pytest
import safetensors.torch
import sentencepiece
import torch
import toy

import nc
from nc.scoring.huggingface import _Tokeniser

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
        pieces = [system.models.direct[0].target.pieces[i] for i in best[0].ids]
        assert pieces == tokeniser.convert_ids_to_tokens(theirs[1:])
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


def test_a_stale_output_table_is_ignored_where_the_config_ties_it(cli, tmp_path):
    model = write_marian(tmp_path / "m", "en", "de")
    weights = safetensors.torch.load_file(tmp_path / "m/model.safetensors")
    weights["lm_head.weight"] = torch.randn_like(weights["model.shared.weight"])
    safetensors.torch.save_file(weights, tmp_path / "m/model.safetensors", {"format": "pt"})
    cli("convert", "marian", "--direct", tmp_path / "m", "--out", tmp_path / "out")
    expected = pytest.approx(seq2seq_log_prob(*model, "one two", "eins zwei"), abs=1e-3)
    converted = nc.System.load(tmp_path / "out")
    assert converted.score(["one two"], ["eins zwei"]) == [{"direct": expected}]
    assert nc.System.of_scorers(channel=tmp_path / "m").score(["eins zwei"], ["one two"]) == [
        {"channel": expected}
    ]
    target = converted.models.direct[0].target
    by_frequency = target.segmenter.pieces()[2:]
    assert [piece for piece in target.pieces if piece in by_frequency] == by_frequency


def write_multilingual(folder, family):
    """Returns the model, its tokeniser, and its codes for German and English."""
    folder.mkdir()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([line for side in toy.pairs(300) for line in side]),
        model_prefix=str(folder / "sentencepiece.bpe"),
        model_type="bpe",
        vocab_size=70,
        minloglevel=2,
    )
    spm = folder / "sentencepiece.bpe.model"
    processor = sentencepiece.SentencePieceProcessor(model_file=str(spm))
    pieces = ["<s>", "<pad>", "</s>", "<unk>", *map(processor.id_to_piece, range(3, 70))]
    ids = {piece: i for i, piece in enumerate(pieces)}
    if family == "m2m":
        (folder / "vocab.json").write_text(json.dumps(ids))
        tokeniser, codes = (
            transformers.M2M100Tokenizer(str(folder / "vocab.json"), str(spm)),
            ("de", "en"),
        )
    elif family == "nllb":
        splits = ((p[:i], p[i:]) for p in pieces[4:] for i in range(1, len(p)))
        merges = [pair for pair in splits if set(pair) <= ids.keys()]
        tokeniser, codes = transformers.NllbTokenizer(ids, merges), ("deu_Latn", "eng_Latn")
        spm.unlink()
    else:
        kind = transformers.MBart50Tokenizer if family == "mbart50" else transformers.MBartTokenizer
        tokeniser, codes = kind(vocab=[(piece, -1.0) for piece in pieces]), ("de_DE", "en_XX")
        spm.unlink()
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 24}
    config = transformers.AutoConfig.for_model(
        "mbart" if "mbart" in family else "m2m_100",
        vocab_size=len(pieces) + 210,
        d_model=16,
        init_std=0.3,
        decoder_start_token_id=2,
        **{f"{side}_{name}": n for side in ("encoder", "decoder") for name, n in sizes.items()},
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config).eval()
    model.save_pretrained(folder)
    tokeniser.save_pretrained(folder)
    return model, tokeniser, codes


def in_direction(model, tokeniser, source, target):
    tokeniser.src_lang, tokeniser.tgt_lang = source, target
    return model, tokeniser


@pytest.mark.parametrize("family", ["nllb", "m2m", "mbart", "mbart50"])
def test_a_multilingual_channel_scores_with_the_right_tags(cli, tmp_path, family):
    *theirs, (german, english) = write_multilingual(tmp_path / "m", family)
    expected = seq2seq_log_prob(*in_direction(*theirs, english, german), TARGETS[0], SOURCES[0])
    files = (
        toy.write_lines(tmp_path / "a.de", SOURCES[:1]),
        toy.write_lines(tmp_path / "a.en", TARGETS[:1]),
    )
    result = cli("score", "--channel", tmp_path / "m", "--source", files[0], "--target", files[1])
    assert json.loads(result.out)["channel"] == pytest.approx(expected, abs=1e-3)
    with pytest.raises(nc.Error, match="multilingual: give `source_language=`"):
        nc.System.of_scorers(channel=tmp_path / "m")


@pytest.mark.parametrize("family", ["nllb", "m2m"])
def test_converted_nllb_is_one_model_that_scores_and_translates_both_ways(cli, tmp_path, family):
    *theirs, (german, english) = write_multilingual(tmp_path / "m", family)
    flags = [
        "convert",
        "nllb",
        "--model",
        tmp_path / "m",
        "--out",
        tmp_path / "out",
        "--source-language",
    ]
    assert "has no language dsb" in cli.refuses(*flags, "dsb", "--target-language", "en")
    cli(*flags, "deu_Latn", "--target-language", "en")
    assert [file.name for file in (tmp_path / "out").glob("*.safetensors")] == [
        "direct.safetensors"
    ]
    system = nc.System.load(tmp_path / "out", "cpu")
    assert system.models.others["channel"].model.network is system.models.direct[0].network

    for ours, texts, codes in (
        (system, SOURCES, (german, english)),
        (system.reversed(), TARGETS, (english, german)),
    ):
        model, tokeniser = in_direction(*theirs, *codes)
        vocabulary = ours.models.direct[0].target
        greedy = toy.hypotheses(ours, texts, mode="direct", beam=1, protect=False)
        for text, [best], scored in zip(texts, greedy, ours.score(texts, texts[::-1]), strict=True):
            other = texts[::-1][texts.index(text)]
            assert scored["direct"] == pytest.approx(
                seq2seq_log_prob(model, tokeniser, text, other), abs=1e-3
            )
            batch = tokeniser(text, return_tensors="pt")
            tag = tokeniser.convert_tokens_to_ids(vocabulary.tag)
            generated = greedily(model, batch, tag, len(best.ids) - 1)
            assert [vocabulary.pieces[i] for i in best.ids[:-1]] == tokeniser.convert_ids_to_tokens(
                generated
            )
    expected = seq2seq_log_prob(*in_direction(*theirs, english, german), TARGETS[0], SOURCES[0])
    assert system.score(SOURCES[:1], TARGETS[:1])[0]["channel"] == pytest.approx(expected, abs=1e-3)
    assert system.translate(["eins {a} zwei"], beam=2)[0].text.count("{a}") == 1


@torch.no_grad()
def greedily(model, batch, tag, steps):
    """By transformers' logits, among the tokens that spell text."""
    ids = [2, tag]
    for _ in range(steps - 1):
        logits = model(**batch, decoder_input_ids=torch.tensor([ids])).logits[0, -1]
        ids.append(4 + int(logits[4:71].argmax()))
    return ids[1:]


def test_an_lm_starts_as_its_tokeniser_does(tmp_path):
    _, tokeniser = write_causal(tmp_path, "gpt2", n_embd=16, n_layer=1, n_head=2)
    tokeniser.bos_token = "o"
    tokeniser.backend_tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        single="</s> $A", special_tokens=[("</s>", 0)]
    )
    tokeniser.save_pretrained(tmp_path)
    assert nc.System.of_scorers(lm=tmp_path).models.others["lm"]._start == 0


def test_an_lm_with_local_attention_reads_no_trees(tmp_path):
    layers = {"num_layers": 2, "attention_types": [[["global", "local"], 1]]}
    write_causal(tmp_path, "gpt_neo", hidden_size=16, num_heads=2, **layers)
    assert not nc.System.of_scorers(lm=tmp_path).models.others["lm"]._takes_trees


def test_a_special_token_that_the_vocabulary_itself_spells_is_text():
    pieces = ["<pad>", "</s>", "<unk>", "▁", "▁one", *"</s>"]
    theirs = transformers.T5Tokenizer(vocab=[(piece, -1.0) for piece in pieces], extra_ids=0)
    assert _Tokeniser(theirs).encode(["one </s> one"])[0].count(theirs.eos_token_id) == 1


@pytest.mark.parametrize("group", ["roa", "mul", "zle"])
def test_a_marian_model_of_a_group_fits_each_of_its_languages(cli, tmp_path, group):
    write_marian(tmp_path / "model", "de", "en")
    about = tmp_path / "model/tokenizer_config.json"
    about.write_text(json.dumps(json.loads(about.read_text()) | {"source_lang": group}))
    flags = ["--source-language", "fr", "--out", tmp_path / "system"]
    cli("convert", "marian", "--direct", tmp_path / "model", *flags)
    assert nc.System.load(tmp_path / "system").config.source_language == "fr"


def test_a_marian_vocabulary_without_its_tokenisers_pieces_is_refused(cli, tmp_path):
    write_marian(tmp_path / "model", "de", "en")
    ids = json.loads((tmp_path / "model/vocab.json").read_text())
    others = {piece if piece[0] == "<" else f"{piece}q": i for piece, i in ids.items()}
    (tmp_path / "model/vocab.json").write_text(json.dumps(others))
    flags = ["--direct", tmp_path / "model", "--out", tmp_path / "system"]
    assert "source.spm's pieces" in cli.refuses("convert", "marian", *flags)


def test_a_borrowed_lm_gets_less_weight_than_the_systems_own(trained, gpt2):
    own, borrowed = (nc.System.load(trained, "cpu", lm=lm).decoder().weights for lm in (None, gpt2))
    ratios = [one.features["lm"] / one.features["channel"] for one in (own, borrowed)]
    assert ratios == pytest.approx([0.9, 2 / 3])


@pytest.mark.parametrize("is_too_coarse", [False, True])
def test_a_wide_lm_reranks_in_int8_unless_that_ruins_it(tmp_path, monkeypatch, is_too_coarse):
    sizes = {"n_embd": 512, "n_inner": 300, "n_layer": 1, "n_head": 2, "n_positions": 128}
    write_causal(tmp_path, "gpt2", **sizes)
    monkeypatch.setattr("nc.scoring.huggingface._MOST_ROUNDING", 0 if is_too_coarse else 2)
    system = nc.System.of_scorers(lm=tmp_path, device="cpu")
    [reranked], [exact] = system.rerank(SOURCES[:1], [TARGETS[:1]]), system.score([""], TARGETS[:1])
    assert reranked.log_probs["lm"] == pytest.approx(exact["lm"], rel=0.05)
    assert (reranked.log_probs["lm"] == pytest.approx(exact["lm"], rel=1e-5)) == is_too_coarse
