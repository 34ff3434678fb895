"""SmolLM2-135M in float32: our decoder through each interface, beside transformers and llama-server."""

import io
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import ExitStack, redirect_stdout
from statistics import median

import torch
import transformers

from benchmarks.models import memory_rates, step_bytes, times_of_ours, times_of_transformers
from labkit import connect
from labkit.cli.demo import RULES
from labkit.course import show_table
from labkit.experiments import reference
from labkit.model.hub import DEFAULT_MODEL, fetch_model
from labkit.prompt.messages import ChatRequest
from tests.rigs.llama_server import llama_server

NEW_TOKENS, ROUNDS = 48, 5
# The first has its fastest prefill, and the second its fastest steps on a long context.
LLAMA_SETTINGS = {
    "llama-server, -fa on": "",
    "llama-server, -fa off, f32 K/V": "-fa off -ctk f32 -ctv f32 --parallel 1",
}


def live(url):
    os.environ.update(LLM_BASE_URL=url, LLM_MODEL="smollm", LLM_API_KEY="")
    return connect("live")


def story_request(engine, context):
    """A prompt of exactly `context` tokens, which no cache has seen and which gets a long reply."""
    tokenizer, nonce = engine.template.tokenizer, secrets.token_hex(4)

    def messages(filler_tokens):
        system = tokenizer.decode(tokenizer.encode(f"{nonce} {reference.rulebook(200)}")[:filler_tokens])
        return [
            {"role": "system", "content": system},
            {"role": "user", "content": "Write a long story about a shop."},
        ]

    def tokens(request):
        return engine.template.render(ChatRequest(messages=request)).tokens

    request = messages(context - len(tokens(messages(0))))
    return request, tokens(request)


def main():
    folder = fetch_model(DEFAULT_MODEL)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    ours = connect(DEFAULT_MODEL)
    model = ours.server.model

    def by_function(times_of, decoder):
        def timed(messages, tokens):
            started = time.perf_counter()
            times = times_of(decoder, tokens.tolist(), NEW_TOKENS)
            return times[0] - started, (NEW_TOKENS - 1) / (times[-1] - times[0])

        return timed

    def by_client(server):
        def timed(messages, tokens):
            reply = server.ask(messages, max_tokens=NEW_TOKENS, temperature=0)
            decoding = reply.total_seconds - reply.first_token_seconds
            return reply.first_token_seconds, (reply.usage.completion_tokens - 1) / decoding

        return timed

    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(io.StringIO()))  # the live path's notices
        command = [sys.executable, "-m", "labkit", "serve", "--model", DEFAULT_MODEL, "--port", "0"]
        process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(process.terminate)
        servers = {"labkit, client in-process": ours}
        servers["labkit, client over loopback"] = live(re.search(r"http\S+", process.stdout.readline())[0])
        if shutil.which("llama-server"):
            for name, options in LLAMA_SETTINGS.items():
                servers[name] = live(stack.enter_context(llama_server(folder, *options.split())))
        runners = {
            "transformers.generate": by_function(times_of_transformers, theirs),
            "labkit, function": by_function(times_of_ours, model),
        }
        runners |= {name: by_client(server) for name, server in servers.items()}

        # Turn about, so that a slow minute on the machine hurts every runner alike.
        samples, reads = defaultdict(list), []
        for context in [128] * ROUNDS + [2048] * 3:
            request = story_request(ours.server, context)
            reads += memory_rates()
            for name, runner in runners.items():
                samples[context, name].append(runner(*request))

        first_tokens = []
        for name, server in servers.items():
            requests = reference.batch("variable_last", RULES)
            cold, *warm = (server.ask(m, max_tokens=2, temperature=0).first_token_seconds for m in requests)
            row = {"cold ms": round(cold * 1000), "warm ms": round(median(warm) * 1000)}
            first_tokens.append({"server": name, **row, "times sooner": cold / median(warm)})

    bandwidth = median(reads)
    rows = []
    for (context, name), runs in samples.items():
        prefill, decode = map(median, zip(*runs, strict=True))
        baseline = median(rate for _, rate in samples[context, "transformers.generate"])
        share = decode * step_bytes(model.config, torch.float32, context) / bandwidth
        rows.append(
            {
                "context": context,
                "runner": name,
                "prefill ms": round(prefill * 1000),
                "decode tokens/s": decode,
                "x transformers": decode / baseline,
                "of bandwidth": f"{share:.0%}",
            }
        )
    show_table(rows, f"Decoding. NumPy reads memory at {bandwidth / 1e9:.0f} GB/s here.")
    show_table(first_tokens, "\nFirst token on a 2,000-token prefix.")
