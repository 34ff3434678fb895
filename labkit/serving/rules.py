"""How does each provider decide a hit? The answers are dated data, in `data/providers.toml`."""

import math
import os
import re
import tomllib
from datetime import date
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from labkit.errors import LabkitError, first_problem
from labkit.language import Verbatim, _
from labkit.paths import DATA
from labkit.prompt.messages import Json

PROFILES = ("vllm", "sglang", "llamacpp", "openai-classic", "openai", "anthropic", "deepseek")


class Data(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Prices(Data):
    """US dollars for a million tokens."""

    input: float
    read: float
    output: float


class Overflow(Data):
    message: str
    fields: dict[str, str | int] = {}
    counts_output: bool = True


class Breakpoints(Data):
    field: Literal["cache_control", "prompt_cache_breakpoint"]  # how a marker is spelled
    automatic: Literal["on_request", "by_default"]  # a marker that the provider puts at the end
    positions: Literal["blocks", "turns"]  # where the automatic marker can sit, and a lookback can land
    lookback: int = Field(ge=1)  # positions tried from a marker, counting its own
    explicit_looks_back: bool
    most: int = Field(ge=1)
    refuses_more: bool  # otherwise only the last `most` are written
    ttl: str  # the name of the usual lifetime
    write_premium: float
    long_ttl: str
    long_ttl_seconds: float
    long_write_premium: float


class Rules(Data):
    name: str
    date: date
    source: str
    leaves_out: str
    models: str = ""  # a pattern for the model names that follow these rules
    provider: str = ""  # who hosts those models; empty for an engine that you run yourself

    # A hit can end at any token, only where a whole stored prefix ends, or only at a written breakpoint.
    hits_end_at: Literal["any_token", "stored_prefix", "breakpoint"]
    minimum_tokens: int = Field(0, ge=0)
    minimum_share: float = Field(0, ge=0, le=1)  # of the prompt, which a hit must exceed
    step_tokens: int = Field(1, ge=1)
    held_back_tokens: int = Field(1, ge=0)  # the end of a prompt that is never a hit
    ttl_seconds: float = Field(math.inf, gt=0)
    retention_seconds: dict[str, float] = {}  # the lifetime, by a request's `prompt_cache_retention`
    renews: bool = True  # whether use restarts the lifetime
    capacity_tokens: int = Field(20_000_000, ge=0)
    breakpoints: Breakpoints | None = None

    order: tuple[str, ...] = ("settings", "system", "tools")
    settings: tuple[str, ...] = ()
    merges_system: bool = False
    reasoning_needs_tools: bool = False  # whether a request with no tools has its old reasoning ignored
    window: int = Field(ge=1)
    overflow: Overflow

    price_model: str = ""  # looked up in genai-prices...
    prices: Prices | None = None  # ...unless these are given
    weekends_off_peak: bool = False

    @field_validator("order")
    @classmethod
    def _has_every_section(cls, order: tuple[str, ...]) -> tuple[str, ...]:
        if sorted(order) != ["settings", "system", "tools"]:
            raise ValueError("must name settings, system and tools, once each")
        return order

    @model_validator(mode="after")
    def _is_complete(self) -> "Rules":
        if (self.hits_end_at == "breakpoint") != (self.breakpoints is not None):
            raise ValueError('`breakpoints` goes with hits_end_at = "breakpoint", and only with it')
        if not (self.price_model or self.prices):
            raise ValueError("give `price_model` or `prices`")
        return self

    @property
    def label(self) -> str:
        return Verbatim(_("simulated: {name} rules of {date}").format(name=self.name, date=self.date))

    @property
    def layout(self) -> Json:
        """The rules that the chat template follows."""
        return {"order": self.order, "settings": self.settings, "merges_system": self.merges_system}

    def change(self, **changes: Any) -> "Rules":
        """A copy with some rules replaced. A nested table is merged: `breakpoints={"lookback": 5}`."""
        merged = self.model_dump()
        for key, value in changes.items():
            nested = isinstance(value, dict) and isinstance(merged.get(key), dict)
            merged[key] = merged[key] | value if nested else value
        return _validate(merged)


@cache
def all_profiles() -> dict[str, Rules]:
    """The seven of PROFILES, and their variants for other generations of model."""
    profiles: dict[str, Rules] = {}
    for name, table in tomllib.loads((DATA / "providers.toml").read_text(encoding="utf-8")).items():
        profiles[name] = _from_table({"name": name} | table, profiles)
    return profiles


@lru_cache
def rules_for_model(*names: str) -> Rules | None:
    """The built-in rules that fit a model, under any of its names. None if no `models` pattern does."""
    fitting = [
        rules
        for rules in all_profiles().values()
        if rules.models and any(re.search(rules.models, name.lower()) for name in names)
    ]
    # Whoever made the weights, a name such as deepseek-r1.gguf is served by an engine of your own.
    engines = [rules for rules in fitting if not rules.provider]
    return (engines or fitting)[-1] if fitting else None


def profile(name: str | os.PathLike[str] | Rules) -> Rules:
    """By name, or from a learner's own `.toml` file."""
    if isinstance(name, Rules):
        return name
    if isinstance(name, os.PathLike) or name.endswith(".toml"):
        try:
            table = tomllib.loads(Path(os.path.expanduser(name)).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise LabkitError(f"Cannot read the profile {name}: {error}") from error
        return _from_table({"name": Path(name).stem} | table, all_profiles())
    return _named(name, all_profiles())


def _named(name: str, known: dict[str, Rules]) -> Rules:
    if name not in known:
        raise LabkitError(f"No profile is called {name!r}. Choose from {', '.join(known)}, or a .toml file.")
    return known[name]


def _from_table(table: Json, known: dict[str, Rules]) -> Rules:
    if "like" in table:
        return _named(str(table.pop("like")), known).change(**table)
    return _validate(table)


def _validate(table: Json) -> Rules:
    try:
        return Rules.model_validate(table)
    except ValidationError as error:
        raise LabkitError(f"Profile {table['name']}: {first_problem(error)}") from None
