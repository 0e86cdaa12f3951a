import itertools

import pytest
import torch
import torch.nn.functional as F
import toy

import nc
from nc.backends.cache import TreeCache
from nc.backends.cpu import CompactingCache, CpuOps
from nc.models import ops
from nc.models.config import architecture
from nc.models.lexicon import Lexicon
from nc.models.model import Model
from nc.models.network import Transformer
from nc.text.batches import pad

LETTERS = toy.letters()
SHAPES = [
    ("direct", {}),
    ("direct", {"pre_norm": False, "tied_output": False, "output_bias": True}),
    ("lm", {}),
    ("lm", {"tied_projections": False}),
    ("lm", {"bands": []}),
]


@pytest.mark.parametrize(("role", "shape"), SHAPES)
@pytest.mark.parametrize("kind", [TreeCache, CompactingCache])
@torch.no_grad()
def test_cached_equals_uncached_as_beams_branch_and_sentences_leave(role, shape, kind):
    network = toy.random_model(role, LETTERS, LETTERS, **shape).network
    source = pad([[5, 6, 7, 0], [8, 0], [9, 4, 0]]) if role != "lm" else None
    memory, cache = network.encode(source), kind(network, 3, 4)
    history = torch.zeros(3, 4, 1, dtype=torch.long)
    for step in range(25):
        if step == 11:
            kept = torch.tensor([0, 2])
            cache.select(kept)
            history = history[kept]
            source, memory = source and source.rows(kept), memory and memory.select(kept)
        cache.reserve(1)
        cached = network.step(history[..., -1], cache, memory)
        for beam in range(4):
            uncached = network(source, history[:, beam].roll(-1, 1))[:, -1]
            torch.testing.assert_close(cached[:, beam], uncached, atol=1e-4, rtol=0)
        parents = torch.randint(4, history.shape[:2])
        cache.follow(parents)
        history = history.gather(1, parents[..., None].expand_as(history))
        history = torch.cat([history, torch.randint(2, len(LETTERS), (len(history), 4, 1))], 2)


@pytest.mark.parametrize(("role", "shape"), SHAPES)
def test_the_softmax_sums_to_one_and_all_its_forms_agree(role, shape):
    network = toy.random_model(role, LETTERS, LETTERS, **shape).network
    hidden, tokens = torch.randn(300, 16), torch.randint(len(LETTERS), (300, 3))
    log_probs = network.tokens.log_probs(hidden)
    torch.testing.assert_close(log_probs.exp().sum(1), torch.ones(300))
    torch.testing.assert_close(network.pick(hidden, tokens), log_probs.gather(1, tokens))
    expected = F.nll_loss(log_probs, tokens[:, 0], reduction="sum")
    torch.testing.assert_close(network.loss(hidden, tokens[:, 0], 0.0), expected)


@pytest.mark.parametrize("shape", [{}, {"tied_output": False, "output_bias": True}])
@torch.no_grad()
def test_the_softmax_of_common_tokens_is_an_upper_bound(shape):
    softmax = toy.random_model("direct", LETTERS, LETTERS, **shape).network.tokens
    hidden, tokens = torch.randn(99, 16), torch.randint(len(LETTERS), (99,))
    exact = softmax.pick(hidden, tokens[:, None])[:, 0]
    assert (softmax.pick_at_most(hidden, tokens, 9) > exact).all()
    torch.testing.assert_close(softmax.pick_at_most(hidden, tokens, len(LETTERS)), exact)


@pytest.mark.parametrize(("role", "shape"), SHAPES)
@pytest.mark.parametrize("sentences", [1, 30])
def test_a_network_scores_alike_in_training_and_frozen(role, shape, sentences):
    network = toy.random_model(role, LETTERS, LETTERS, **shape).network
    source, target = (
        pad([[*torch.randint(2, len(LETTERS), (9 - i % 5,)).tolist(), 0] for i in range(sentences)])
        for _ in range(2)
    )
    source = None if role == "lm" else source
    in_training = network.train().token_log_probs(source, target)
    network.use(CpuOps())
    network.eval().requires_grad_(False).freeze()
    with torch.inference_mode():
        frozen = network.token_log_probs(source, target)
    torch.testing.assert_close(frozen, in_training, atol=1e-4, rtol=0)


def test_the_smoothed_loss_and_its_gradients_equal_pytorchs():
    network = toy.random_model("direct", LETTERS, LETTERS).network
    hidden, tokens = torch.randn(77, 16, requires_grad=True), torch.randint(len(LETTERS), (77,))
    inputs = hidden, network.tokens.table
    ours = network.loss(hidden, tokens, 0.1)
    theirs = F.cross_entropy(hidden @ inputs[1].T, tokens, reduction="sum", label_smoothing=0.1)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(
        torch.autograd.grad(ours, inputs), torch.autograd.grad(theirs, inputs)
    )


def test_every_band_gets_a_gradient_even_when_unused():
    network = toy.random_model("lm", LETTERS, LETTERS, tied_projections=False).network.train()
    target = torch.tensor([[2, 3, 0]])
    network.loss(network(None, target)[0], target[0], 0.0).backward()
    assert all(weight.grad is not None for weight in network.parameters())


@pytest.mark.parametrize(("size", "k"), list(itertools.product([3, 170, 4001], [1, 10, 100])))
def test_top_k_equals_pytorchs(size, k):
    scores = torch.randn(4, 3, size)
    scores[0, :, -1] = 9
    values, indices = ops.top_k(scores, k)
    assert values.equal(scores.topk(min(k, size)).values)
    assert values.equal(scores.gather(-1, indices))


def test_the_big_preset_is_the_papers():
    with torch.device("meta"):
        translator = Transformer(architecture("big", "direct", 32_000), 32_000, 32_000)
    assert 235e6 < sum(weight.numel() for weight in translator.parameters()) < 245e6
    lm = architecture("big", "lm", 32_000)
    assert (lm.decoder_layers, lm.width, lm.band_factor) == (12, 1024, 4)


def test_the_lexicon_learns_which_token_translates_which():
    rows = list(itertools.combinations(range(2, 9), 3))
    source = pad([[*(token + 10 for token in row), 0] for row in rows])
    lexicon = Lexicon.fit([(source, pad([[*row, 0] for row in rows]))], 9)
    assert lexicon.ids[2:, 0].tolist() == list(range(12, 19))
    assert lexicon.probs[2:, 0].min() > 0.6


@pytest.mark.parametrize("damage", ["truncated", "zeroed", "empty", "text"])
def test_a_damaged_model_is_refused(trained, tmp_path, damage):
    whole = (trained / "direct.safetensors").read_bytes()
    middle = len(whole) // 2
    damaged = {
        "truncated": whole[:middle],
        "zeroed": whole[:middle] + bytes(64) + whole[middle + 64 :],
        "empty": b"",
        "text": b"version https://git-lfs.github.com/spec/v1\n",
    }
    (tmp_path / "model").write_bytes(damaged[damage])
    with pytest.raises(nc.Error, match="is damaged"):
        Model.load(tmp_path / "model")
