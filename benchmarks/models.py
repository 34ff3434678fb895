"""Every supported model in both formats: our decoder beside transformers."""

import time
from functools import cache, partial
from itertools import islice, pairwise
from math import prod
from statistics import median
from timeit import repeat

import numpy as np
import psutil
import torch
import transformers

from labkit.course import show_table
from labkit.model import fetch_model, load_decoder
from labkit.model.checkpoint import read_config, weight_shapes
from labkit.model.generate import generate

MODELS = ("SmolLM2-135M-Instruct", "SmolLM2-360M-Instruct", "SmolLM2-1.7B-Instruct", "SmolLM3-3B")
PROMPT, NEW_TOKENS, ROUNDS = list(range(100, 228)), 12, 15


class Stopwatch:
    """A transformers streamer. It is given the prompt, then each new token."""

    def __init__(self):
        self.times = []

    def put(self, tokens):
        self.times.append(time.perf_counter())

    def end(self):
        pass


def times_of_transformers(model, prompt, count):
    """When each new token came."""
    watch = Stopwatch()
    options = {"max_new_tokens": count, "min_new_tokens": count, "do_sample": False}
    model.generate(torch.tensor([prompt]), streamer=watch, use_cache=True, **options)  # SmolLM3's has it off
    return watch.times[1:]


def times_of_ours(model, prompt, count):
    return [time.perf_counter() for _ in islice(generate(model, prompt, model.new_cache()), count)]


def memory_rates():
    """Bytes a second, each time NumPy streams one matrix far larger than the processor's cache."""
    matrix, vector = np.ones((2**18, 1024), np.float32), np.ones(1024, np.float32)
    rates = [matrix.nbytes / seconds for seconds in repeat(lambda: matrix @ vector, number=1, repeat=10)]
    time.sleep(0.3)  # NumPy's threads spin for a while, and would take the next runner's cores
    return rates


def weight_bytes(config, dtype):
    return sum(map(prod, weight_shapes(config).values())) * dtype.itemsize


def step_bytes(config, dtype, context):
    """What one decoding step reads: every weight, and the K/V of its context."""
    return weight_bytes(config, dtype) + context * config.kv_bytes_per_token(dtype.itemsize)


def compare(folder, dtype):
    """The runners and the memory are timed in turns, because a shared machine's speed drifts."""

    def rate(times_of, model):
        times = times_of(model, PROMPT, NEW_TOKENS)
        return 1 / median(later - earlier for earlier, later in pairwise(times))

    load_ours = partial(load_decoder, folder, dtype)
    load_theirs = partial(transformers.AutoModelForCausalLM.from_pretrained, folder, dtype=dtype)
    config = read_config(folder)
    if 2.5 * weight_bytes(config, dtype) < psutil.virtual_memory().available:  # or else each round reloads
        load_ours, load_theirs = cache(load_ours), cache(load_theirs)

    rounds = []
    for _ in range(ROUNDS):
        decoder, reads = load_ours(), memory_rates()
        ours = rate(times_of_ours, decoder)
        reads += memory_rates()
        del decoder
        theirs = rate(times_of_transformers, load_theirs())
        rounds.append((ours, ours / theirs, median(reads), max(reads)))
    rates, ratios, usual, best = np.array(rounds).T
    bytes_a_second = rates * step_bytes(config, dtype, len(PROMPT))
    shares = bytes_a_second / usual
    return {
        "tokens/s": median(rates),
        "x transformers": f"{median(ratios):.2f} ({min(ratios):.1f} to {max(ratios):.1f})",
        "of bandwidth": f"{median(shares):.0%} ({min(shares):.0%} to {max(shares):.0%})",
        "of the best read": f"{median(bytes_a_second / best):.0%}",
        "GB/s": round(median(usual) / 1e9),
    }


def main():
    rows = [
        {"model": name, "dtype": str(dtype), **compare(fetch_model(f"HuggingFaceTB/{name}"), dtype)}
        for name in MODELS
        for dtype in (torch.float32, torch.bfloat16)
    ]
    show_table(rows, f"Decoding: the median and the range of {ROUNDS} rounds.")
