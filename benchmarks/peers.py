"""Other engines on the same weights: CTranslate2 in this process, and any as a command."""

import json
import shlex
import subprocess
import sys
import tempfile

import ctranslate2
import torch
from ctranslate2 import specs

from nc.models.model import Model

_ACTIVATIONS = {"relu": "RELU", "gelu": "GELU", "silu": "SWISH"}


def run_command(command: str, batch: int, lines: list[str]) -> tuple[float, list[str]]:
    """It reads lines and writes their translations.

    Its last line on stderr is JSON with the "seconds" that it took after start-up.
    """
    arguments = shlex.split(command.replace("{batch}", str(batch)))
    text = "".join(f"{line}\n" for line in lines)
    done = subprocess.run(arguments, input=text, capture_output=True, encoding="utf-8")
    if done.returncode:
        sys.exit(f"{command} failed: {done.stderr[-500:]}")
    return json.loads(done.stderr.splitlines()[-1])["seconds"], done.stdout.splitlines()


class CTranslate2:
    """Plain beam search, with a worker for each core, which is its fastest."""

    def __init__(self, model: Model, precision: str, threads: int, **options: int) -> None:
        self._model, self._options = model, {"beam_size": 5} | options
        ours = torch.get_num_threads()
        with tempfile.TemporaryDirectory() as folder:
            _spec(model).save(folder)
            self._engine = ctranslate2.Translator(
                folder, compute_type=precision, inter_threads=threads, intra_threads=1
            )
        torch.set_num_threads(ours)  # it has set OpenMP's to 1, which a system would load with

    def translate(self, batch: int, lines: list[str]) -> list[str]:
        pieces = self._model.source.segmenter.split(lines)
        found = self._engine.translate_batch(pieces, max_batch_size=batch, **self._options)
        return [self._model.target.segmenter.join(one.hypotheses[0]) for one in found]

    def score(self, batch: int, sources: list[str], targets: list[str]) -> list[float]:
        sides = (self._model.source, sources), (self._model.target, targets)
        pieces = [vocabulary.segmenter.split(lines) for vocabulary, lines in sides]
        return [
            sum(one.log_probs) for one in self._engine.score_batch(*pieces, max_batch_size=batch)
        ]


def _spec(model: Model) -> specs.TransformerSpec:
    network, shape = model.network, model.network.shape
    spec = specs.TransformerSpec.from_config(
        (shape.encoder_layers, shape.decoder_layers),
        shape.heads,
        pre_norm=shape.pre_norm,
        no_final_norm=not shape.final_norm,
        activation=specs.Activation[_ACTIVATIONS[shape.activation]],
    )

    def norm(theirs, ours) -> None:
        theirs.gamma, theirs.beta = ours.weight.numpy(), ours.bias.numpy()

    def linears(theirs, ours) -> None:
        for one, layer in zip(theirs, ours.children(), strict=True):
            one.weight, one.bias = layer.weight.numpy(), layer.bias.numpy()

    for theirs, ours in ((spec.encoder, network.encoder), (spec.decoder, network.decoder)):
        theirs.scale_embeddings = shape.scale_embeddings
        theirs.position_encodings.encodings = ours.sinusoids.numpy()
        if shape.pre_norm and shape.final_norm:
            norm(theirs.layer_norm, ours.norm)
        for layer, block in zip(theirs.layer, ours.blocks, strict=True):
            norm(layer.self_attention.layer_norm, block.self_norm)
            linears(layer.self_attention.linear, block.self_attention)
            norm(layer.ffn.layer_norm, block.ffn_norm)
            linears((layer.ffn.linear_0, layer.ffn.linear_1), block.feed_forward)
            if ours is network.decoder:
                norm(layer.attention.layer_norm, block.cross_norm)
                linears(layer.attention.linear, block.cross_attention)
    tokens = network.tokens
    source_table = tokens.table if shape.tied_source else network.source_table
    spec.encoder.embeddings[0].weight = source_table.numpy()
    spec.decoder.embeddings.weight = tokens.table.numpy()
    spec.decoder.projection.weight = (tokens.table if shape.tied_output else tokens.output).numpy()
    if shape.output_bias:
        spec.decoder.projection.bias = tokens.bias.numpy()
    spec.register_source_vocabulary(model.source.pieces)
    spec.register_target_vocabulary(model.target.pieces)
    spec.config.add_source_eos = True
    spec.config.decoder_start_token = model.target.pieces[shape.start_id]
    spec.validate()
    spec.optimize()
    return spec
