"""Every supported model in both formats: our decoder beside transformers, one in memory at a time."""

import time
from itertools import islice, pairwise
from statistics import median
from timeit import repeat

import numpy as np
import torch
import transformers

from labkit.course import show_table
from labkit.model import fetch_model, load_decoder
from labkit.model.generate import generate

MODELS = ("SmolLM2-135M-Instruct", "SmolLM2-360M-Instruct", "SmolLM2-1.7B-Instruct", "SmolLM3-3B")
PROMPT, NEW_TOKENS = list(range(100, 228)), 32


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


def bandwidth():
    """Bytes a second, as NumPy streams one matrix that is far larger than the processor's cache."""
    matrix, vector = np.ones((2**18, 1024), np.float32), np.ones(1024, np.float32)
    return matrix.nbytes / min(repeat(lambda: matrix @ vector, number=1, repeat=20))


def main():
    def rate(times):
        return 1 / median(later - earlier for earlier, later in pairwise(times))

    rows, most = [], bandwidth()
    for name in MODELS:
        for dtype in (torch.float32, torch.bfloat16):
            folder = fetch_model(f"HuggingFaceTB/{name}")
            ours = rate(times_of_ours(load_decoder(folder, dtype), PROMPT, NEW_TOKENS))
            model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
            theirs = rate(times_of_transformers(model, PROMPT, NEW_TOKENS))
            share = ours * sum(weight.nbytes for weight in model.parameters()) / most
            del model
            rates = {"labkit": ours, "transformers": theirs, "x": ours / theirs}
            rows.append({"model": name, "dtype": str(dtype), **rates, "of bandwidth": f"{share:.0%}"})
    show_table(rows, f"Tokens a second. NumPy reads memory at {most / 1e9:.0f} GB/s here.")
