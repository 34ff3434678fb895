"""How does the course open from a link? As JupyterLite, with everything that it needs in one folder."""

import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from labkit.course.editions import in_language, lab_settings, learners_files, lessons
from labkit.errors import LabkitError
from labkit.language import LANGUAGES
from labkit.site.runtime import run_tool, write_runtime

TOOLS = {
    "jupyterlite_core": "jupyterlite-core",
    "jupyterlite_pyodide_kernel": "jupyterlite-pyodide-kernel",
    "pip": "pip",
}
EXTENSIONS = ("@jupyterlite/pyodide-kernel-extension", "@jupyter-widgets/jupyterlab-manager")
KERNEL = "@jupyterlite/pyodide-kernel-extension:kernel"
# A copy of the app for each language's menus. JupyterLite follows a link only if its name starts with "lab".
APPS = {"en": "lab", "zh": "lab-zh"}
RELOAD = Path(__file__).with_name("reload.js")


def live_link(lesson: Path, lang: str) -> str:
    """From the top of the site."""
    return f"live/{APPS[lang]}/index.html?path={in_language(lesson.name, lang)}"


def check_tools() -> None:
    if missing := [package for module, package in TOOLS.items() if not find_spec(module)]:
        raise LabkitError(
            f'--live needs {", ".join(missing)}. In labkit\'s folder, run: pip install -e ".[site]"'
        )
    if not shutil.which("npm"):
        raise LabkitError("--live needs npm, to download Pyodide. It comes with Node.js.")


def live_files(report: Callable[[str], None]) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        scratch, built = Path(folder), Path(folder, "live")
        report("Building JupyterLite ...")
        _build_app(scratch)
        report("Downloading Python for the browser (about 30 MB) ...")
        packages = write_runtime(built / "static/pyodide", scratch)
        for lang in LANGUAGES:
            if lang != "en":
                shutil.copytree(built / APPS["en"], built / APPS[lang])
        for lang in LANGUAGES:
            _configure(built / APPS[lang], lang, packages)
        files = (file for file in sorted(built.rglob("*")) if file.is_file())
        return {file.relative_to(scratch).as_posix(): file.read_bytes() for file in files}


def _build_app(scratch: Path) -> None:
    from jupyter_core.paths import jupyter_path

    for lang in LANGUAGES:
        for name, content in learners_files(lang).items():
            file = scratch / "lessons" / in_language(name, lang)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
    # Named one by one, so that no other extension on this machine gets into the site.
    installed = [Path(root, name) for name in EXTENSIONS for root in jupyter_path("labextensions")]
    settings = {
        "apps": ["lab"],
        "contents": ["lessons"],
        "output_dir": "live",
        "no_sourcemaps": True,
        "no_unused_shared_packages": True,
        "ignore_sys_prefix": ["federated_extensions"],
        "federated_extensions": [str(folder) for folder in installed if folder.is_dir()],
    }
    (scratch / "jupyter_lite_config.json").write_text(
        json.dumps({"LiteBuildConfig": settings}), encoding="utf-8"
    )
    run_tool(sys.executable, "-m", "jupyterlite_core", "build", cwd=scratch)


def _configure(app: Path, lang: str, packages: list[str]) -> None:
    script = RELOAD.read_text(encoding="utf-8").replace("FIRST_LESSON", in_language(lessons()[0].name, lang))
    page = (app / "index.html").read_text(encoding="utf-8")
    page = page.replace("<script", f"<script>{script}</script><script", 1)
    (app / "index.html").write_text(page, encoding="utf-8")
    kernel = {
        "pyodideUrl": "../static/pyodide/pyodide.mjs",
        "disablePyPIFallback": True,
        "loadPyodideOptions": {"packages": packages, "env": {"LABKIT_LANG": lang, "HOME": "/home/pyodide"}},
    }
    settings: dict[str, Any] = json.loads((app / "jupyter-lite.json").read_bytes())
    settings["jupyter-config-data"] |= {
        "appUrl": f"/{app.name}",
        "appName": "labkit",
        # Open tabs are forgotten, or each link would start a kernel for every lesson that was ever opened.
        "enableMemoryStorage": True,
        "workspacesStorageDrivers": ["memoryStorageDriver"],
        "exposeAppInBrowser": True,
        "settingsOverrides": lab_settings(lang),
        "litePluginSettings": {KERNEL: kernel},
    }
    (app / "jupyter-lite.json").write_text(json.dumps(settings), encoding="utf-8")
