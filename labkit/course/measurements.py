"""What do the lessons measure on the engine and on pretrained models? Each function makes a recording."""

import time
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from itertools import islice
from timeit import repeat

import numpy as np
import torch

from labkit import LabkitError, VirtualClock, connect
from labkit.course.display import progress
from labkit.course.lesson03 import relative_change
from labkit.experiments import reference
from labkit.experiments.clock_places import sent_messages, stamp, stored_message
from labkit.model.decoder import Decoder
from labkit.model.generate import generate
from labkit.model.hub import fetch_model
from labkit.model.projections import Projection
from labkit.prompt.clock import START
from labkit.prompt.messages import ChatRequest, Json
from labkit.prompt.model_template import ModelTemplate
from labkit.serving.engine import Engine, load_engine


def profile_model(model: str, contexts: list[int]) -> Json:
    """Sizes, rounding and speed."""
    engine = load_engine(model)
    decoder = engine.model
    tokens = engine.template.tokenizer.encode(reference.rulebook(20)).tolist() * max(contexts)
    errors = {"float32": _cache_error(decoder, tokens[:32])}  # which also warms the decoder up
    speeds = []
    for context in progress(contexts, "measuring"):
        cache = decoder.new_cache()
        steps, started = generate(decoder, tokens[:context], cache), time.perf_counter()
        next(steps)
        prefilled = time.perf_counter()
        decode = len(list(islice(steps, 16))) / (time.perf_counter() - prefilled)
        speeds.append(
            {"context": context, "prefill": round(context / (prefilled - started)), "decode": round(decode)}
        )
    matrices = [part.weight for layer in decoder.layers for part in vars(layer).values() if callable(part)]
    return {
        "shape": {
            name: getattr(decoder.config, name)
            for name in ("layers", "heads", "kv_heads", "head_dim", "window")
        },
        "weight_bytes": sum(weight.nbytes for weight in [*matrices, decoder.unembed.weight]),
        "kv_bytes_per_token": cache.kv.nbytes // cache.length,
        "cache_error": errors | {"bfloat16": _cache_error(load_engine(model, "bfloat16").model, tokens[:32])},
        "speeds": speeds,
    }


def _cache_error(model: Decoder, tokens: list[int]) -> float:
    """The largest gap between logits computed one token at a time and all at once."""
    cache = model.new_cache()
    stepped = torch.cat([model.logits([token], cache) for token in tokens])
    return float((stepped - model.logits(tokens)).abs().max())


def one_matrix(counts: list[int]) -> list[Json]:
    """The time to multiply that many tokens by 268 MB of weights."""
    matrix = Projection(torch.ones(65_536, 1024))

    def milliseconds(x: torch.Tensor) -> float:
        return round(1000 * min(repeat(lambda: matrix(x), number=1, repeat=3)), 1)

    return [{"tokens": count, "ms": milliseconds(torch.ones(count, 1024))} for count in counts]


def same_twice(model: str) -> list[Json]:
    """One prompt, sent twice through the `openai` client, with another seed the second time."""
    server, messages = connect(model), [{"role": "user", "content": reference.rulebook(60)}]
    replies = [server.ask(messages, max_tokens=4, seed=seed) for seed in (1, 2)]
    return [
        {"sent": r.usage.prompt_tokens, "cached": r.usage.cached_tokens, "text": r.text}
        for r in replies
        if r.usage
    ]


def reference_medians(model: str, rules: int, tasks: int) -> Json:
    replies = reference.run(connect(model), rules, tasks)
    return {layout: reference.medians(replies[layout]) for layout in replies}


def stale_answers(model: str, edits: list[list[str]]) -> list[Json]:
    """Each edit is five texts: before, old, new, after, and an opening for the model to continue."""
    engine = load_engine(model)
    return [_stale_answer(engine, *edit) for edit in edits]


def _stale_answer(engine: Engine, before: str, old: str, new: str, after: str, question: str) -> Json:
    decoder, tokenizer = engine.model, engine.template.tokenizer
    head, was, now, tail, asked = (tokenizer.encode(t).tolist() for t in (before, old, new, after, question))
    if len(was) != len(now):
        raise LabkitError(
            f"The old text is {len(was)} tokens and the new {len(now)}. Make them equally long."
        )

    def kv_of(tokens: list[int]) -> torch.Tensor:
        decoder.forward(tokens, cache := decoder.new_cache())
        return cache.kv

    def by_token(kv: torch.Tensor) -> np.ndarray:
        return kv.permute(1, 3, 0, 2, 4).flatten(2).numpy()  # [layer, token, all its numbers]

    def continued(kv: torch.Tensor) -> str:
        (cache := decoder.new_cache()).extend(kv)
        return tokenizer.decode(islice(generate(decoder, asked, cache), 4))

    original, edited, cut = kv_of(head + was + tail), kv_of(head + now + tail), len(head + now)
    return {
        "pieces": tokenizer.pieces(head + now + tail),
        "edit": f"{before} [{old.strip()} -> {new.strip()}]{after}{question}",
        "change": relative_change(by_token(original), by_token(edited)).astype(float).round(3).tolist(),
        "recomputed": continued(edited),
        "stale": continued(torch.cat([edited[..., :cut, :], original[..., cut:, :]], dim=-2)),
    }


def ask_the_date(model: str, evenings: Sequence[str], placements: Sequence[str]) -> list[Json]:
    """A greeting at 23:50 on each of `evenings`, and the question twenty minutes later."""
    server, rows = connect(model), []
    for placement, evening in progress([(p, e) for p in placements for e in evenings], "asking"):
        clock = VirtualClock(datetime.fromisoformat(f"{evening} 23:50").replace(tzinfo=START.tzinfo))
        history = [stored_message("Hello.", placement, stamp(clock.now(), "minute"), first=True)]
        history.append({"role": "assistant", "content": "Hello! How can I help?"})
        clock.advance(20 * 60)
        now = stamp(clock.now(), "minute")
        history.append(stored_message("What is today's date?", placement, now, first=False))
        messages = sent_messages("You are a helpful assistant.", history, placement, now)
        reply, today = (
            server.ask(messages, max_tokens=32, temperature=0),
            date.fromisoformat(evening) + timedelta(1),
        )
        rows.append({"placement": placement, "evening": evening, "today": str(today), "reply": reply.text})
    return rows


def across_midnight(model: str) -> list[list[str]]:
    """One request as the model's own template writes it at 23:59, and again two minutes later."""
    clock = VirtualClock(START.replace(hour=23, minute=59))
    template, prompts = ModelTemplate(fetch_model(model), now=clock.now), []
    messages = [{"role": "system", "content": reference.rulebook(6)}, {"role": "user", "content": "Hello."}]
    for _ in range(2):
        prompts.append(
            template.tokenizer.pieces(
                template.render(ChatRequest.model_validate({"messages": messages})).tokens
            )
        )
        clock.advance(120)
    return prompts
