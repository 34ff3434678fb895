"""What shape is the model? Our tiny models and SmolLM differ only in these numbers and their weights."""

from dataclasses import dataclass
from typing import Any

from labkit.errors import LabkitError


@dataclass(frozen=True)
class Config:
    vocab_size: int
    width: int
    mlp_width: int
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    window: int
    rope_theta: float = 10_000.0
    norm_eps: float = 1e-5
    tied_embedding: bool = False  # whether the embedding also turns the last state into logits
    unrotated_layers: tuple[int, ...] = ()  # SmolLM3 gives every fourth layer no positions

    def kv_bytes_per_token(self, bytes_per_number: int = 4) -> int:
        return 2 * self.layers * self.kv_heads * self.head_dim * bytes_per_number


def from_hub_config(raw: dict[str, Any]) -> Config:
    """Read a `config.json`. A feature that our decoder lacks would give wrong logits, so it is refused."""
    rope = raw.get("rope_parameters") or raw.get("rope_scaling") or {}
    smollm3 = raw.get("model_type") == "smollm3"  # a Llama but for its unrotated layers
    features = {
        "model_type": (raw.get("model_type"), "smollm3" if smollm3 else "llama"),
        "hidden_act": (raw.get("hidden_act", "silu"), "silu"),
        "attention_bias": (raw.get("attention_bias", False), False),
        "mlp_bias": (raw.get("mlp_bias", False), False),
        "rope_scaling": (rope.get("rope_type", rope.get("type", "default")), "default"),
        "rope_interleaved": (raw.get("rope_interleaved", False), False),
        "sliding_window": (raw.get("sliding_window"), None),
        "quantization_config": (raw.get("quantization_config"), None),
    }
    for name, (found, supported) in features.items():
        if found != supported:
            raise LabkitError(f"Unsupported model: {name} is {found!r}, and the decoder needs {supported!r}.")
    heads = raw["num_attention_heads"]
    rotates = raw["no_rope_layers"] if smollm3 else []  # despite its name, 1 marks a layer that rotates
    return Config(
        vocab_size=raw["vocab_size"],
        width=raw["hidden_size"],
        mlp_width=raw["intermediate_size"],
        layers=raw["num_hidden_layers"],
        heads=heads,
        kv_heads=raw.get("num_key_value_heads") or heads,
        head_dim=raw.get("head_dim") or raw["hidden_size"] // heads,
        window=raw["max_position_embeddings"],
        rope_theta=rope.get("rope_theta", raw.get("rope_theta", 10_000.0)),
        norm_eps=raw.get("rms_norm_eps", 1e-6),
        tied_embedding=raw.get("tie_word_embeddings", smollm3),
        unrotated_layers=tuple(index for index, flag in enumerate(rotates) if not flag),
    )
