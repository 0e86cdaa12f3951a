import itertools

import pytest
import torch
import torch.nn.functional as F
import toy

import nc
from nc.backends import choose_backend, cuda
from nc.backends.stepper import Stepper
from nc.models import ops
from nc.models.config import architecture
from nc.models.lexicon import Lexicon
from nc.models.model import Model
from nc.models.network import Transformer
from nc.text.batches import pad

LETTERS = toy.letters()
BACKENDS = {
    "plain": lambda: choose_backend("cpu", plain=True),
    "cpu": lambda: choose_backend("cpu"),
    "cuda's logic": lambda: cuda.CudaBackend(torch.device("cpu"), torch.float32, None, False),
}
SHAPES = [
    ("direct", {}),
    ("direct", {"pre_norm": False, "tied_output": False, "output_bias": True}),
    ("direct", {"activation": "gelu", "lead_in": 3, "tied_source": True}),
    ("lm", {}),
    ("lm", {"activation": "silu", "lead_in": 3}),
    ("lm", {"tied_projections": False}),
    ("lm", {"bands": []}),
]


@pytest.mark.parametrize(("role", "shape"), SHAPES)
@pytest.mark.parametrize("kind", BACKENDS)
@torch.no_grad()
def test_cached_equals_uncached_as_beams_branch_and_die_and_sentences_leave(role, shape, kind):
    backend = BACKENDS[kind]()
    network = toy.random_model(role, LETTERS, LETTERS, **shape).network
    network.use(backend.ops)
    source = pad([[5, 6, 7, 0], [8, 0], [9, 4, 0]]) if role != "lm" else None
    stepper = Stepper.start(network, backend, source, backend.cache(network, 3, 4, 25, False))
    history, is_alive = torch.zeros(3, 4, 0, dtype=torch.long), torch.ones(3, 4, dtype=torch.bool)
    for step in range(25):
        if step == 11:
            kept = torch.tensor([0, 2])
            stepper, history, is_alive = backend.select((stepper, history, is_alive), kept)
            source = source and source.rows(kept)
        cached, stepper = stepper.log_probs(packing := backend.packing(is_alive))
        states = [network(source, F.pad(history[:, beam], (0, 1)))[:, -1] for beam in range(4)]
        uncached = network.tokens.log_probs(torch.stack(states, 1))
        torch.testing.assert_close(
            packing.unpack(cached)[is_alive], uncached[is_alive], atol=1e-4, rtol=0
        )
        parents = is_alive.float().multinomial(4, replacement=True)
        tokens, is_alive = (
            torch.randint(2, len(LETTERS), parents.shape),
            torch.rand(parents.shape) < 0.6,
        )
        is_alive[:, step % 4] = True
        stepper = stepper.advance(parents, tokens)
        history = torch.cat([ops.take(history, parents), tokens[..., None]], 2)


@pytest.mark.parametrize(("role", "shape"), SHAPES)
def test_the_softmax_sums_to_one_and_all_its_forms_agree(role, shape):
    network = toy.random_model(role, LETTERS, LETTERS, **shape).network
    hidden, tokens = torch.randn(300, 16), torch.randint(len(LETTERS), (300, 3))
    log_probs = network.tokens.log_probs(hidden)
    torch.testing.assert_close(log_probs.exp().sum(1), torch.ones(300))
    torch.testing.assert_close(network.tokens.pick(hidden, tokens), log_probs.gather(1, tokens))
    expected = F.nll_loss(log_probs, tokens[:, 0], reduction="sum")
    torch.testing.assert_close(network.tokens.loss(hidden, tokens[:, 0], 0.0), expected)


@pytest.mark.parametrize("shape", [{}, {"tied_output": False, "output_bias": True}])
@torch.no_grad()
def test_the_softmax_of_common_tokens_is_an_upper_bound(shape):
    softmax = toy.random_model("direct", LETTERS, LETTERS, **shape).network.tokens
    hidden, tokens = torch.randn(99, 16), torch.randint(len(LETTERS), (99,))
    exact = softmax.pick(hidden, tokens[:, None])[:, 0]
    assert (softmax.pick_at_most(hidden, tokens, 9) > exact).all()
    torch.testing.assert_close(softmax.pick_at_most(hidden, tokens, len(LETTERS)), exact)


@pytest.mark.parametrize(("role", "shape"), SHAPES)
def test_a_network_scores_alike_in_training_and_compiled(role, shape):
    trained, adopted = (toy.random_model(role, LETTERS, LETTERS, **shape) for _ in range(2))
    trained.network.train().use((backend := choose_backend("cpu")).ops)
    backend.adopt(adopted)
    for sentences, longest in ((1, 5), (30, 9), (2, 40)):
        source, target = (
            pad(
                [
                    [*torch.randint(2, len(LETTERS), (n - i % 5,)).tolist(), 0]
                    for i in range(sentences)
                ]
            )
            for n in (longest, longest + 2)
        )
        source = None if role == "lm" else source
        in_training = toy.PLAIN.score(trained.network, source, target)
        with torch.inference_mode():
            compiled = backend.score(adopted.network, source, target)
        torch.testing.assert_close(compiled, in_training, atol=1e-4, rtol=0)


def test_the_smoothed_loss_and_its_gradients_equal_pytorchs():
    network = toy.random_model("direct", LETTERS, LETTERS).network
    hidden, tokens = torch.randn(77, 16, requires_grad=True), torch.randint(len(LETTERS), (77,))
    inputs = hidden, network.tokens.table
    ours = network.tokens.loss(hidden, tokens, 0.1)
    theirs = F.cross_entropy(hidden @ inputs[1].T, tokens, reduction="sum", label_smoothing=0.1)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(
        torch.autograd.grad(ours, inputs), torch.autograd.grad(theirs, inputs)
    )


def test_every_band_gets_a_gradient_even_when_unused():
    network = toy.random_model("lm", LETTERS, LETTERS, tied_projections=False).network.train()
    target = torch.tensor([[2, 3, 0]])
    network.tokens.loss(network(None, target)[0], target[0], 0.0).backward()
    assert all(weight.grad is not None for weight in network.parameters())


@pytest.mark.parametrize(("size", "k"), list(itertools.product([3, 170, 4001], [1, 10, 100])))
def test_top_k_equals_pytorchs(size, k):
    scores = torch.randn(12, size)
    scores[:3, -1] = 9
    values, indices = ops.top_k(scores, k)
    assert values.equal(scores.topk(min(k, size)).values)
    assert values.equal(scores.gather(-1, indices))


@pytest.mark.parametrize("size", [30, 4000, 4001])
def test_top_k_passes_over_barred_tokens(size):
    scores, kinds, penalties = torch.randn(9, size), torch.arange(9) % 3, torch.zeros(3, size)
    scores[:, [7, 11]], scores[:, 5] = 9, -9
    penalties[1, [7, 11]] = penalties[2] = -torch.inf
    penalties[2, 5] = 0
    values, indices = ops.top_k(scores, 10, penalties, kinds)
    assert values.equal((scores + penalties[kinds]).topk(10).values)
    assert indices[2, 0] == 5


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
