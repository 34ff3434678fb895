"""What does the agent work on? A made-up shop whose delivery prices have drifted from a 3,000-line tariff."""

import random
import runpy
import shutil
from collections.abc import Callable
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from labkit.errors import LabkitError
from labkit.paths import DATA

TEMPLATE = DATA / "sample_project"
ZONES = (
    "bay",
    "city",
    "coast",
    "east",
    "forest",
    "hill",
    "island",
    "lake",
    "north",
    "river",
    "south",
    "west",
)
KINDS = ("letter", "parcel")
SIZES = {"mini": 100, "small": 250, "medium": 500, "large": 1000, "max": 2000}  # grams
SPEEDS = {"slow": 9, "normal": 5, "fast": 3, "express": 2, "next": 1}  # working days
YEARS = range(2023, 2028)


def planted_faults(seed: int) -> dict[tuple[str, str], str]:
    """The one wrong price among each zone's letters, and the one among its parcels."""
    pick = random.Random(seed).choice
    return {
        (zone, kind): f"{zone}_{kind}_{pick(list(SIZES))}_{pick(list(SPEEDS))}"
        for zone, kind in product(ZONES, KINDS)
    }


def copy_project(folder: Path, seed: int = 0) -> Path:
    """Writes the project into a new or empty folder, and returns that folder."""
    folder = Path(folder)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise LabkitError(f"{folder} is not an empty folder, so the sample project was not copied there.")
    (folder / "shop").mkdir(parents=True)
    for name in ("README.md", "check.py"):
        shutil.copyfile(TEMPLATE / name, folder / name)
    for name, text in generated_files(seed).items():
        (folder / name).write_text(text, encoding="utf-8", newline="\n")
    return folder


@cache
def generated_files(seed: int) -> dict[str, str]:
    rng, faults = random.Random(seed), planted_faults(seed).values()
    files, tariff = {}, []
    for zone in ZONES:
        module = [f'"""Delivery prices for the {zone} zone, in cents."""\n']
        for kind, size, speed in product(KINDS, SIZES, SPEEDS):
            name, cents = f"{zone}_{kind}_{size}_{speed}", sorted(rng.sample(range(100, 1000), len(YEARS)))
            tariff += [f"{name} {year} {price}\n" for year, price in zip(YEARS, cents, strict=True)]
            charged = cents[-2] if name in faults else cents[-1]  # a fault is last year's price
            comment = f"# A {kind} of up to {SIZES[size]} g, delivered by working day {SPEEDS[speed]}."
            module.append(f"{comment}\n{name} = {charged}\n")
        files[f"shop/{zone}.py"] = "\n".join(module)
    return files | {"tariff.txt": "".join(tariff)}


def wrong_prices(root: Path) -> dict[str, str]:
    return _checker()["wrong_prices"](root)


def sample_check(root: Path) -> Callable[[], str]:
    """What `python check.py` reports, with no new process. It runs our copy, not one the agent can edit."""

    def check() -> str:
        try:
            wrong = wrong_prices(root)
        except (OSError, ValueError):
            return "Check failed (exit code 1).\ntariff.txt or a module cannot be read."
        return f"{'Check failed (exit code 1).' if wrong else 'Check passed.'}\n{_checker()['report'](wrong)}"

    return check


@cache
def _checker() -> dict[str, Any]:
    return runpy.run_path(str(TEMPLATE / "check.py"))
