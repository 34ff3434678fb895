"""What does a prefix hit really skip? Here the cache holds real K/V, and the decoder runs only the rest."""

import threading
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from labkit.model.decoder import Decoder
from labkit.model.generate import generate, sampler
from labkit.model.hub import fetch_model
from labkit.model.kv_cache import KVCache
from labkit.model.weights import load_decoder, toy_decoder
from labkit.prefix.cache import PrefixCache
from labkit.prefix.matcher import common_prefix
from labkit.prompt.messages import ChatRequest
from labkit.prompt.model_template import ModelTemplate
from labkit.prompt.template import ChatML, Template
from labkit.prompt.tool_text import forced_opening
from labkit.serving.protocol import Finish, Refusal
from labkit.serving.reply_text import ReplyText
from labkit.serving.rules import profile
from labkit.serving.usage import Usage
from labkit.serving.window import render_within

DEFAULT_CACHE_BYTES = 512 * 2**20
# K/V is stored in pages, so a prompt that branches off copies one page and not the whole prefix.
PAGE_TOKENS = 64


class Engine:
    def __init__(
        self,
        model: Decoder,
        template: Template,
        name: str = "engine",
        *,
        cache_bytes: int = DEFAULT_CACHE_BYTES,
        block_tokens: int = 1,
        window: int | None = None,
    ) -> None:
        self.model, self.template, self.name, self.block_tokens = model, template, name, block_tokens
        self.label = f"measured: {name}"
        self.window = min(window or model.config.window, model.config.window)
        self.default_output_tokens = 1024
        capacity = cache_bytes // model.config.kv_bytes_per_token(model.embedding.element_size())
        self.prefixes = PrefixCache(capacity, cut=lambda kv, start, stop: kv[..., start:stop, :].clone())
        self._idle: tuple[KVCache, np.ndarray] | None = None  # the last request's KV cache, and its tokens
        self._lock = threading.Lock()  # never held across a yield, so an abandoned reply blocks nobody

    def complete(self, request: ChatRequest) -> Iterator[str | Finish]:
        if (
            request.reasoning_effort
            or request.verbosity
            or request.thinking not in (None, {"type": "disabled"})
        ):
            raise Refusal(
                "The engine has no reasoning_effort, verbosity or thinking.", code="unsupported_value"
            )
        prompt = render_within(self.window, self.template, request, profile("openai-classic")).tokens
        return self._run(request, prompt)

    def _run(self, request: ChatRequest, prompt: np.ndarray) -> Iterator[str | Finish]:
        scope = request.scope[1:]  # whatever model a request names, this engine has one
        with self._lock:
            cache = self.restore(prompt, scope)
        cached = cache.length
        limit = request.output_limit or min(self.default_output_tokens, self.window - len(prompt))
        steps = generate(
            self.model, prompt[cached:], cache, sampler(request.temperature, request.top_p, request.seed)
        )
        reply = ReplyText(self.template, request, forced_opening(request))
        while not reply.stopped and len(reply.tokens) < limit:
            with self._lock:
                token = next(steps)
                if not reply.tokens:  # keep the prefill now, in case the caller leaves
                    self._keep(prompt, cached, cache, scope)
            yield reply.add(token)

        # The last token was picked but never run, so it has no K/V.
        ran = np.concatenate([prompt, np.array(reply.tokens[:-1], dtype=prompt.dtype)])
        with self._lock:
            self._keep(ran, len(prompt), cache, scope)
            self._idle = cache, ran
        yield from reply.finish(Usage(len(prompt), len(reply.tokens), cached, 0))

    def _keep(self, tokens: np.ndarray, start: int, cache: KVCache, scope: Hashable) -> None:
        for end in range(start + PAGE_TOKENS, len(tokens) + PAGE_TOKENS, PAGE_TOKENS):
            self.prefixes.store(tokens[:end], scope, payload=cache.kv)

    def restore(self, prompt: np.ndarray, scope: Hashable = (None, None)) -> KVCache:
        """A KV cache that holds as much of `prompt` as the prefix cache has."""
        match = self.prefixes.match(prompt, scope)
        # The last token always runs: its logits were never stored, only its K/V.
        usable = min(match.length, len(prompt) - 1) // self.block_tokens * self.block_tokens

        # What the last request left in place need not be copied in again.
        cache, held = self._idle or (self.model.new_cache(), prompt[:0])
        self._idle = None
        cache.length = common_prefix(held, prompt[:usable])
        for entry in match.entries:
            start, stop = entry.end - len(entry.tokens), min(entry.end, usable)
            if stop > cache.length:
                cache.extend(entry.payload[..., cache.length - start : stop - start, :])
        return cache


def load_engine(model: str, dtype: str = "float32", **options: Any) -> Engine:
    """`model` is "toy", a folder or a hub name."""
    if model != "toy":
        folder = fetch_model(model)
        name = folder.resolve().name if Path(model).expanduser().is_dir() else model
        return Engine(load_decoder(folder, getattr(torch, dtype)), ModelTemplate(folder), name, **options)
    engine = Engine(toy_decoder(getattr(torch, dtype)), ChatML(), "toy", **options)
    engine.label += " (untrained: real tensors and timings, meaningless text)"
    engine.default_output_tokens = 32  # it would never stop by itself
    return engine
