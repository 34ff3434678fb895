"""What happens when a prompt does not fit? It is refused in the server's own words, and quickly."""

from labkit.prompt.messages import ChatRequest
from labkit.prompt.template import Prompt, Template
from labkit.serving.protocol import Refusal
from labkit.serving.rules import Rules

PIECE_CHARACTERS = 100_000


def render_within(window: int, template: Template, request: ChatRequest, rules: Rules) -> Prompt:
    """The request's tokens, or the overflow error that `rules` describe."""
    output = request.output_limit or 0

    def refusal(prompt_tokens: int, count: str = "{}") -> Refusal:
        prompt, total = count.format(prompt_tokens), count.format(prompt_tokens + output)
        message = rules.overflow.message.format(window=window, prompt=prompt, output=output, total=total)
        return Refusal(message, 400, **rules.overflow.fields)

    if _is_far_too_long(window, template, request):
        raise refusal(window + 1, "{} or more")
    prompt = template.render(request)
    if len(prompt.tokens) + max(1, output if rules.overflow.counts_output else 0) > window:
        raise refusal(len(prompt.tokens))
    return prompt


def _is_far_too_long(window: int, template: Template, request: ChatRequest) -> bool:
    """Counts a huge request a piece at a time, and stops well past the window: the rest would take long."""
    texts = [str(tool.function) for tool in request.tools]
    for message in request.messages:
        texts += [message.text, message.reasoning_content or ""]
        texts += [call.function.arguments for call in message.tool_calls or []]
    if sum(map(len, texts)) < max(5 * PIECE_CHARACTERS, window):
        return False
    tokens = 0
    for text in texts:
        for start in range(0, len(text), PIECE_CHARACTERS):
            tokens += template.tokenizer.count(text[start : start + PIECE_CHARACTERS])
            if tokens > 1.1 * window:
                return True
    return False
