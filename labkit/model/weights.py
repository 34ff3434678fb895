"""Where do a decoder's weights come from? A seed, or safetensors files with the usual Llama names."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from labkit.errors import LabkitError
from labkit.model.config import Config, from_hub_config
from labkit.model.decoder import Decoder, Layer
from labkit.model.kernels import Projection

Weights = dict[str, Tensor]
EMBEDDING, FINAL_NORM, UNEMBEDDING = "model.embed_tokens.weight", "model.norm.weight", "lm_head.weight"

TOY = Config(
    vocab_size=12_288, width=128, mlp_width=384, layers=4, heads=4, kv_heads=2, head_dim=32, window=8192
)


def layer_shapes(config: Config, index: int) -> dict[str, tuple[int, ...]]:
    """One layer's checkpoint names, in the order of `Layer`'s fields."""
    q_width, kv_width = config.heads * config.head_dim, config.kv_heads * config.head_dim
    shapes = {
        "input_layernorm": (config.width,),
        "self_attn.q_proj": (q_width, config.width),
        "self_attn.k_proj": (kv_width, config.width),
        "self_attn.v_proj": (kv_width, config.width),
        "self_attn.o_proj": (config.width, q_width),
        "post_attention_layernorm": (config.width,),
        "mlp.gate_proj": (config.mlp_width, config.width),
        "mlp.up_proj": (config.mlp_width, config.width),
        "mlp.down_proj": (config.width, config.mlp_width),
    }
    return {f"model.layers.{index}.{name}.weight": shape for name, shape in shapes.items()}


def assemble(config: Config, weights: Weights) -> Decoder:
    def part(name: str) -> Any:
        return Projection(weights[name]) if weights[name].ndim == 2 else weights[name]

    layers = [Layer(*map(part, layer_shapes(config, index))) for index in range(config.layers)]
    unembedding = weights.get(UNEMBEDDING, weights[EMBEDDING])  # small models use one matrix for both
    return Decoder(config, weights[EMBEDDING], layers, weights[FINAL_NORM], Projection(unembedding))


def random_weights(config: Config, seed: int = 0, scale: float = 1.0) -> Weights:
    table = (config.vocab_size, config.width)
    shapes: dict[str, tuple[int, ...]] = {EMBEDDING: table, FINAL_NORM: (config.width,), UNEMBEDDING: table}
    for index in range(config.layers):
        shapes |= layer_shapes(config, index)
    generator = torch.Generator().manual_seed(seed)

    def draw(shape: tuple[int, ...]) -> Tensor:
        if len(shape) == 1:  # a norm's gain
            return torch.ones(shape)
        # Uniform, because torch's normal draws differ from one CPU family to another.
        return (2 * torch.rand(shape, generator=generator) - 1) * scale * (3 / shape[1]) ** 0.5

    return {name: draw(shape) for name, shape in shapes.items()}


def toy_decoder(dtype: torch.dtype = torch.float32) -> Decoder:
    """Seeded and untrained: real tensors and timings, meaningless text."""
    return assemble(TOY, {name: weight.to(dtype) for name, weight in random_weights(TOY).items()})


def load_decoder(folder: Path, dtype: torch.dtype = torch.float32) -> Decoder:
    try:
        config = from_hub_config(json.loads((folder / "config.json").read_bytes()))
        files = sorted(folder.glob("model*.safetensors"))
        return assemble(config, {name: w.to(dtype) for file in files for name, w in load_file(file).items()})
    except KeyError as missing:
        raise LabkitError(f"The model in {folder} lacks {missing} in its config or safetensors.") from missing
    except (OSError, ValueError, SafetensorError) as error:
        raise LabkitError(f"Cannot read the model in {folder}: {error}") from error
