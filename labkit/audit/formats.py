"""Which records cannot be audited, and what should their owner do? Refusing by name beats a wrong answer."""

from typing import Any

from labkit.language import _
from labkit.prompt.messages import Json

# Keys that give a format away.
GATEWAY = {"call_type", "model_parameters", "litellm_params", "proxy_server_request", "optional_params"}
TRACING = {"modelParameters", "traceId", "observations", "run_type", "resourceSpans", "attributes", "output"}
TRANSCRIPT = {
    "parentUuid",
    "sessionId",
    "payload",
    "trajectory",
    "trajectory_format",
    "steps",
    "role",
    "message",
}
CONVERSE = {"modelId", "inferenceConfig", "toolConfig", "schemaType"}
CONVERSE_PARTS = {"cachePoint", "toolUse", "toolResult"}
PREFILL = {"max_tokens", "max_completion_tokens", "continue_final_message", "prefix", "partial"}

REFUSALS = {
    "converse": _(
        "This is a Bedrock Converse request or invocation log, which the audit does not read. Call "
        "Bedrock through the anthropic SDK's AnthropicBedrock, with http_client=labkit.audit.capture(PATH)."
    ),
    "gemini": _(
        "This is a request to Gemini's own API, which the audit does not read. Call its "
        "OpenAI-compatible endpoint through the openai SDK, with http_client=labkit.audit.capture(PATH)."
    ),
    "gateway": _(
        "This is a gateway's export (LiteLLM's, say), which splits a request over several fields. Log "
        "whole requests instead: give your SDK http_client=labkit.audit.capture(PATH)."
    ),
    "tracing": _(
        "This is a tracing export (Langfuse, LangSmith, OpenTelemetry or the like), which rewrites "
        "what was sent. Log whole requests instead: give your SDK http_client=labkit.audit.capture(PATH)."
    ),
    "transcript": _(
        "This is an agent's transcript (Claude Code's or Codex's, say), which lists each message "
        "once and does not show what was sent. Record whole requests as a HAR file with a proxy, or give "
        "your SDK http_client=labkit.audit.capture(PATH)."
    ),
    "framework": _(
        "These messages are in a framework's own form (LangChain's or the AI SDK's, say), not as "
        "they were sent. Log whole requests instead: give your SDK http_client=labkit.audit.capture(PATH)."
    ),
    "results": _(
        "This is a batch's results file, which holds no requests. Audit the file that you submitted."
    ),
    "unknown": _(
        "This is not a request body, which has a `model` and its `messages` or `input`. To log those, "
        "give your SDK http_client=labkit.audit.capture(PATH)."
    ),
}


class ForeignFormat(Exception):
    def __init__(self, name: str) -> None:
        super().__init__(REFUSALS[name])


def foreign_format(record: Json, body: Json, is_request: bool) -> str | None:
    """A key of REFUSALS, or None for a request that can be read. `body` is `record` if it has no wrapper."""
    keys, bare = record.keys(), body is record
    if "contents" in body:
        return "gemini"
    if not CONVERSE.isdisjoint(body) and not (is_request and "anthropic_version" in body):
        return "converse"
    if (bare or not is_request) and not keys.isdisjoint(GATEWAY):
        return "gateway"
    if (bare or not is_request) and not keys.isdisjoint(TRACING):
        return "tracing"
    if not is_request:
        if "messages" in keys or not keys.isdisjoint(TRANSCRIPT):
            return "transcript"
        return "results" if "custom_id" in keys and not keys.isdisjoint(("response", "result")) else "unknown"
    if "tools" not in body and any(_holds_tools(*field) for field in record.items()):
        return "gateway"
    match body.get("messages"):
        case [*_, {"role": "assistant"} as last] if bare and PREFILL.isdisjoint([*body, *last]):
            return "transcript"
    return None


def foreign_message(message: Json) -> str | None:
    if message.get("role") in ("human", "ai") or "parts" in message:
        return "framework"
    if "role" not in message and message.get("type") in (None, "human", "ai", "system", "constructor"):
        return "framework"
    content = message.get("content")
    if isinstance(content, list) and any(isinstance(p, dict) and CONVERSE_PARTS & p.keys() for p in content):
        return "converse"
    return None


def _holds_tools(name: str, value: Any) -> bool:
    """Whether this field, beside a body with no tools, has them. A Responses response only repeats them."""
    tools = (
        value if name == "tools" else isinstance(value, dict) and name != "response" and value.get("tools")
    )
    return isinstance(tools, list) and any(isinstance(tool, dict) for tool in tools)
