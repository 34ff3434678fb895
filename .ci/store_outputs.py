"""Run lessons and store their outputs: `python .ci/store_outputs.py notebooks/01_attention.ipynb ...`"""

import sys
from pathlib import Path

import nbformat

from labkit.cli.jupyter import executed

for path in map(Path, sys.argv[1:]):
    notebook = executed(nbformat.read(path, as_version=4))
    path.write_text(nbformat.writes(notebook) + "\n", encoding="utf-8", newline="\n")
