"""What survives an edit to a prompt?"""

from dataclasses import dataclass

from labkit.prefix.matcher import TextDifference, common_prefix, first_difference
from labkit.prompt.tokenizer import bundled_tokenizer
from labkit.serving.provider_cache import reported_hit
from labkit.serving.rules import profile


@dataclass(frozen=True)
class Survival:
    pieces: list[str]  # the new prompt, token by token
    shared: int
    reused: int
    difference: TextDifference | None


def survival(old: str, new: str, block_tokens: int) -> Survival:
    tokenizer = bundled_tokenizer()
    tokens = tokenizer.encode(new)
    shared = common_prefix(tokenizer.encode(old), tokens)
    reused = reported_hit(shared, len(tokens), profile("vllm").change(step_tokens=block_tokens))
    return Survival(tokenizer.pieces(tokens), shared, reused, first_difference(old, new))
