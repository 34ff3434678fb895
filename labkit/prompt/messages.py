"""What may a Chat Completions request hold? An option we cannot honour is refused, never ignored."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

Json = dict[str, Any]


def text_of(message: Json) -> str:
    """A message's content, whether it is a string or a list of parts."""
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(p["text"] for p in content if "text" in p)


class Marker(BaseModel):
    ttl: str | None = None


class Markable(BaseModel):
    """Anything that can carry a cache marker, in Anthropic's spelling or in OpenAI's."""

    cache_control: Marker | None = None
    prompt_cache_breakpoint: Marker | None = None


class ContentPart(Markable):
    type: Literal["text"] = "text"
    text: str


class Function(BaseModel):
    name: str
    arguments: str  # JSON as the model wrote it, valid or not


class ToolCall(BaseModel):
    id: str
    type: Literal["function"] = "function"
    function: Function


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[ContentPart] | None = None
    name: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None

    @model_validator(mode="after")
    def _has_content(self) -> "Message":
        if self.content is None and self.role != "assistant":
            raise ValueError(f"a {self.role} message needs content")
        return self

    @property
    def text(self) -> str:
        return (
            self.content if isinstance(self.content, str) else text_of(self.model_dump(include={"content"}))
        )


class ToolSpec(Markable):
    type: Literal["function"]
    function: Json  # kept as sent, because key order reaches the tokens

    @field_validator("function")
    @classmethod
    def _is_named(cls, function: Json) -> Json:
        if not isinstance(function.get("name"), str):
            raise ValueError("a function needs a name")
        return function


class Named(BaseModel):
    name: str


class NamedChoice(BaseModel):
    function: Named


class CacheOptions(Marker):
    mode: Literal["implicit", "explicit"] = "implicit"


class ChatRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    model: str = ""
    messages: list[Message] = Field(min_length=1)
    tools: list[ToolSpec] = []
    tool_choice: Literal["auto", "none", "required"] | NamedChoice = "auto"
    parallel_tool_calls: bool = True

    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    temperature: float = Field(1.0, ge=0, le=2)
    top_p: float = Field(1.0, ge=0, le=1)
    seed: int | None = Field(None, ge=-(2**63), lt=2**63)
    stop: Annotated[list[Annotated[str, Field(min_length=1, max_length=1000)]], Field(max_length=16)] = []
    stream: bool = False
    stream_options: dict[str, bool] = {}

    cache_control: Marker | None = None
    prompt_cache_options: CacheOptions = CacheOptions()
    prompt_cache_key: str | None = None
    cache_salt: str | None = None

    # Hosted providers write these into the prompt. The simulator follows them; the engine refuses them.
    reasoning_effort: str | None = None
    verbosity: str | None = None
    thinking: Json | None = None

    # Clients send these unasked, with values that change nothing.
    n: Literal[1] = 1
    frequency_penalty: float = Field(0, ge=0, le=0)
    presence_penalty: float = Field(0, ge=0, le=0)
    logprobs: Literal[False] = False
    response_format: dict[Literal["type"], Literal["text"]] = {}
    store: Literal[False] = False
    user: str | None = None
    metadata: Json = {}

    @model_validator(mode="before")
    @classmethod
    def _null_means_absent(cls, body: Any) -> Any:
        return (
            {key: value for key, value in body.items() if value is not None}
            if isinstance(body, dict)
            else body
        )

    @field_validator("stop", mode="before")
    @classmethod
    def _one_or_many(cls, stop: Any) -> Any:
        return [stop] if isinstance(stop, str) else stop

    @property
    def output_limit(self) -> int | None:
        return self.max_completion_tokens or self.max_tokens

    @property
    def scope(self) -> tuple[str | None, ...]:
        """Requests that differ here never share a cache entry, whatever their tokens."""
        return self.model, self.cache_salt, self.prompt_cache_key
