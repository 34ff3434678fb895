"""Does a folder hold every weight that its config calls for? The files' headers say, without torch."""

import json
from pathlib import Path

from safetensors import SafetensorError, safe_open

from labkit.errors import LabkitError
from labkit.model.config import Config, from_hub_config

Shapes = dict[str, tuple[int, ...]]
EMBEDDING, FINAL_NORM, UNEMBEDDING = "model.embed_tokens.weight", "model.norm.weight", "lm_head.weight"


def layer_shapes(config: Config, index: int) -> Shapes:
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


def weight_shapes(config: Config) -> Shapes:
    table = (config.vocab_size, config.width)
    shapes: Shapes = {EMBEDDING: table, FINAL_NORM: (config.width,)}
    if not config.tied_embedding:
        shapes[UNEMBEDDING] = table
    for index in range(config.layers):
        shapes |= layer_shapes(config, index)
    return shapes


def read_config(folder: Path) -> Config:
    file = folder / "config.json"
    try:
        return from_hub_config(json.loads(file.read_bytes()))
    except KeyError as missing:
        raise LabkitError(f"{file} lacks {missing}.") from None
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise LabkitError(f"Cannot read {file}: {error}") from error


def weight_files(folder: Path, config: Config) -> list[Path]:
    """The folder's safetensors, if each has its full length and together they hold every weight."""
    files = sorted(folder.glob("model*.safetensors"))
    found: Shapes = {}
    for file in files:
        try:
            with safe_open(file, "numpy") as tensors:
                names = tensors.keys()
                found |= {name: tuple(tensors.get_slice(name).get_shape()) for name in names}
        except (OSError, SafetensorError) as error:
            raise LabkitError(f"{file} is cut short or damaged: {error}") from error
    for name, shape in weight_shapes(config).items():
        if found.get(name) != shape:
            raise LabkitError(f"The safetensors in {folder} lack {name} of shape {shape}.")
    return files
