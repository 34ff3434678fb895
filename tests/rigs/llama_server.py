"""A real llama-server, running the same float32 weights as our engine."""

import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import gguf
import httpx2
from safetensors.torch import load_file

from labkit.model.config import from_hub_config


def write_gguf(folder: Path, file: Path) -> None:
    raw, bpe, chat = (
        json.loads((folder / f"{name}.json").read_bytes())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    config, writer = from_hub_config(raw), gguf.GGUFWriter(file, "llama")
    writer.add_context_length(config.window)
    writer.add_embedding_length(config.width)
    writer.add_feed_forward_length(config.mlp_width)
    writer.add_block_count(config.layers)
    writer.add_head_count(config.heads)
    writer.add_head_count_kv(config.kv_heads)
    writer.add_rope_freq_base(config.rope_theta)
    writer.add_layer_norm_rms_eps(config.norm_eps)

    vocabulary = sorted(bpe["model"]["vocab"], key=bpe["model"]["vocab"].get)
    control = {token["content"] for token in bpe["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(vocabulary)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in control else gguf.TokenType.NORMAL for t in vocabulary]
    )
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in bpe["model"]["merges"]])
    writer.add_bos_token_id(raw["bos_token_id"])
    writer.add_eos_token_id(raw["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.layers)
    for name, weight in load_file(folder / "model.safetensors").items():
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp rotates neighbouring dimensions together; we pair the two halves of a head.
            weight = (
                weight.view(-1, 2, config.head_dim // 2, config.width).transpose(1, 2).reshape(weight.shape)
            )
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weight.float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def llama_server(folder: Path, *options: str) -> Iterator[str]:
    """Yields its base URL."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as scratch:
        write_gguf(folder, file := Path(scratch, "model.gguf"))
        command = ["llama-server", "-m", str(file), "--port", str(port), "-c", "4096", "-fa", "on", *options]
        # With MKL's own threads on top of llama.cpp's, its prefill is several times slower.
        environment = os.environ | {"MKL_NUM_THREADS": "1"}
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            try:
                _wait_until_healthy(f"http://127.0.0.1:{port}/health")
                yield f"http://127.0.0.1:{port}/v1"
            finally:
                process.kill()


def _wait_until_healthy(url: str) -> None:
    for _ in range(600):
        with suppress(httpx2.TransportError):
            if httpx2.get(url).is_success:
                return
        time.sleep(0.1)
    raise RuntimeError("llama-server did not start within a minute")
