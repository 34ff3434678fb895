"""What happens when a prompt does not fit? Each server words the refusal in its own way."""

from labkit.prompt.messages import ChatRequest
from labkit.prompt.template import Prompt, Template
from labkit.serving.protocol import Refusal
from labkit.serving.rules import Rules

# What to look for in the error of a server we did not write. Only OpenAI gives overflow a code of its own.
OVERFLOW_PHRASES = (
    "context_length_exceeded",
    "maximum context length",
    "exceed the configured limit",
    "exceeds the context window",
    "prompt is too long",
    "longer than the model's context length",
    "exceeds the maximum allowed length",
    "exceeds the available context size",
    "context window exceeds limit",
    "range of input length should be",
    "exceeded model token limit",
)


def is_overflow(error: Exception) -> bool:
    said = f"{error} {getattr(error, 'body', '')}".lower()
    return any(phrase in said for phrase in OVERFLOW_PHRASES)


def render_within(window: int, template: Template, request: ChatRequest, rules: Rules) -> Prompt:
    """The request's tokens, or the overflow error that `rules` describe."""
    output = request.output_limit or 0

    def check(prompt_tokens: int) -> None:
        if prompt_tokens + max(1, output if rules.overflow.counts_output else 0) > window:
            counts = {
                "window": window,
                "prompt": prompt_tokens,
                "output": output,
                "total": prompt_tokens + output,
            }
            raise Refusal(rules.overflow.message.format(**counts), 400, **rules.overflow.fields)

    # Text too long under any tokenization is refused before the seconds that tokenizing it would take.
    check(sum(len(message.text) for message in request.messages) // template.tokenizer.longest_token_bytes)
    prompt = template.render(request)
    check(len(prompt.tokens))
    return prompt
