"""Does every price in shop/ match the tariff's latest year? The modules are read as text, never run."""

import re
import sys
from functools import lru_cache
from pathlib import Path


@lru_cache(maxsize=64)
def agreed(tariff):
    rows = sorted(line.split() for line in tariff.splitlines() if line.strip())
    return {name: cents for name, _year, cents in rows}  # a later year replaces an earlier one


@lru_cache(maxsize=64)
def charged(module):
    return dict(re.findall(r"^(\w+) = (\d+) *(?:#.*)?$", module, re.MULTILINE))


def wrong_prices(root):
    prices = {}
    for file in sorted(root.glob("shop/*.py")):
        prices |= charged(file.read_text(encoding="utf-8"))
    tariff = agreed((root / "tariff.txt").read_text(encoding="utf-8"))
    return {name: prices.get(name, "missing") for name in tariff if prices.get(name) != tariff[name]}


def report(wrong):
    lines = [f"FAILED {name} is {cents}" for name, cents in wrong.items()]
    return "\n".join([f"{len(wrong)} prices differ from tariff.txt.", *lines])


if __name__ == "__main__":
    wrong = wrong_prices(Path(__file__).parent)
    print(report(wrong))
    sys.exit(1 if wrong else 0)
