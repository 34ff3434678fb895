"""What does a browser need to run the lessons? Pyodide, and one fixed set of packages built for it."""

import hashlib
import io
import json
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from importlib.metadata import requires
from pathlib import Path

import labkit
from labkit.errors import LabkitError
from labkit.paths import DATA, NOTEBOOKS

PYODIDE = "pyodide@314.0.8"  # jupyterlite-pyodide-kernel is built for one line of releases
PYODIDE_FILES = (
    "pyodide.mjs",
    "pyodide.asm.mjs",
    "pyodide.asm.wasm",
    "python_stdlib.zip",
    "pyodide-lock.json",
)
# Those of labkit's dependencies that a lesson imports.
NEEDED = {
    "fastjsonschema",
    "genai-prices",
    "ipywidgets",
    "numpy",
    "openai",
    "polib",
    "pydantic",
    "tzdata",
    "wcmatch",
}
ONLY_IN_A_BROWSER = ["httpx2-jsfetch", "micropip"]
# They come with the above, and a kernel in a browser never imports them.
UNUSED = {"widgetsnbextension", "jupyterlab-widgets", "pexpect", "ptyprocess"}


def write_runtime(folder: Path, scratch: Path) -> list[str]:
    """Returns the names of the packages, for the kernel to load when it starts."""
    folder.mkdir(parents=True)
    packed = run_tool("npm", "pack", PYODIDE, "--silent", cwd=scratch).strip()
    with tarfile.open(scratch / packed) as archive:
        for name in PYODIDE_FILES:
            (folder / name).write_bytes(archive.extractfile(f"package/{name}").read())  # type: ignore[union-attr]
    info = json.loads((folder / "pyodide-lock.json").read_bytes())["info"]

    wanted = [line for line in requires("labkit") or [] if re.split(r"[^\w-]", line)[0] in NEEDED]
    target = [f"--platform=pyemscripten_{info['abi_version']}_wasm32", f"--python-version={info['python']}"]
    download = [sys.executable, "-m", "pip", "download", "--only-binary=:all:", "--dest=wheels", *target]
    run_tool(*download, *wanted, *ONLY_IN_A_BROWSER, cwd=scratch)
    _write_labkit(scratch / "wheels")

    kernels_own = folder.parents[1].glob("extensions/@jupyterlite/*/static/pypi/*.whl")
    packages = {}
    for file in [*(scratch / "wheels").iterdir(), *kernels_own]:
        name, version = file.stem.lower().split("-")[:2]
        if (name := name.replace("_", "-")) not in UNUSED:
            shutil.copy(file, folder)
            packages[name] = {
                "name": name,
                "version": version,
                "file_name": file.name,
                "sha256": hashlib.sha256(file.read_bytes()).hexdigest(),
                "install_dir": "site",
                "package_type": "package",
                "imports": [],
                "depends": [],
            }
    (folder / "pyodide-lock.json").write_text(
        json.dumps({"info": info, "packages": packages}), encoding="utf-8"
    )
    return sorted(packages)


def _write_labkit(folder: Path) -> None:
    """This very copy, laid out as in a wheel. Named by its content, so no browser uses an old one."""
    roots = {"labkit": Path(labkit.__file__).parent, "labkit/data": DATA, "labkit/notebooks": NOTEBOOKS}
    files = {
        f"{inside}/{file.relative_to(root).as_posix()}": file
        for inside, root in roots.items()
        for file in root.rglob("*")
        if file.is_file()
        and not any(
            part.startswith((".", "__pycache__", "my_pieces")) for part in file.relative_to(root).parts
        )
    }
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, file in sorted(files.items()):
            archive.writestr(zipfile.ZipInfo(name), file.read_bytes(), zipfile.ZIP_DEFLATED)
    (folder / f"labkit-{hashlib.sha256(content.getvalue()).hexdigest()[:12]}.zip").write_bytes(
        content.getvalue()
    )


def run_tool(*command: str, cwd: Path) -> str:
    done = subprocess.run(
        [shutil.which(command[0]) or command[0], *command[1:]],
        cwd=cwd,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        name = command[2] if command[1] == "-m" else command[0]
        last_words = "\n".join(done.stderr.strip().splitlines()[-4:])
        raise LabkitError(f"{name} failed. Building the live edition needs the network.\n{last_words}")
    return done.stdout
