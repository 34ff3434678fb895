"""Where do a decoder's weights come from? A seed, or safetensors files with the usual Llama names."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from labkit.model.checkpoint import (
    EMBEDDING,
    FINAL_NORM,
    UNEMBEDDING,
    layer_shapes,
    read_config,
    weight_files,
    weight_shapes,
)
from labkit.model.config import Config
from labkit.model.decoder import Decoder, Layer
from labkit.model.projections import laid_out, projection

Weights = dict[str, Tensor]

TOY = Config(
    vocab_size=12_288, width=128, mlp_width=384, layers=4, heads=4, kv_heads=2, head_dim=32, window=8192
)


def assemble(config: Config, weights: Weights) -> Decoder:
    def part(name: str) -> Any:
        return projection(weights[name]) if weights[name].ndim > 1 else weights[name]

    layers = [Layer(*map(part, layer_shapes(config, index))) for index in range(config.layers)]
    unembedding = weights.get(UNEMBEDDING, weights[EMBEDDING])  # small models use one matrix for both
    return Decoder(config, weights[EMBEDDING], layers, weights[FINAL_NORM], projection(unembedding))


def random_weights(config: Config, seed: int = 0, scale: float = 1.0) -> Weights:
    generator = torch.Generator().manual_seed(seed)

    def draw(shape: tuple[int, ...]) -> Tensor:
        if len(shape) == 1:  # a norm's gain
            return torch.ones(shape)
        # Uniform, because torch's normal draws differ from one CPU family to another.
        return (2 * torch.rand(shape, generator=generator) - 1) * scale * (3 / shape[1]) ** 0.5

    return {name: draw(shape) for name, shape in weight_shapes(config).items()}


def toy_decoder(dtype: torch.dtype = torch.float32) -> Decoder:
    """Seeded and untrained: real tensors and timings, meaningless text."""
    return assemble(TOY, {name: weight.to(dtype) for name, weight in random_weights(TOY).items()})


def load_decoder(folder: Path, dtype: torch.dtype = torch.float32) -> Decoder:
    config = read_config(folder)
    files = weight_files(folder, config)
    stored = {name: weight for file in files for name, weight in load_file(file).items()}
    return assemble(config, laid_out(stored, dtype))
