import os
from pathlib import Path

import click

FOLDER = click.Path(file_okay=False, path_type=Path)
language = click.option(
    "--lang", default="en", type=click.Choice(["en", "zh"]), help="zh is the Chinese edition."
)


@click.command()
@click.argument("folder", metavar="[DIR]", default="labkit-lessons", type=FOLDER)
@language
@click.option(
    "--models", type=click.Path(exists=True, file_okay=False), help="A folder made by `fetch --into`."
)
@click.option("--port", default=8888, type=click.IntRange(0, 65535), help="The first port to try.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option("--copy-only", is_flag=True, help="Copy the lessons without starting JupyterLab.")
def lab(folder: Path, lang: str, models: str | None, port: int, no_browser: bool, copy_only: bool) -> None:
    """Open the course in JupyterLab.

    The lessons are copied into DIR (default: labkit-lessons) first, and never over a file that is there.
    """
    from labkit.cli.jupyter import copy_lessons, open_lab

    if lang != "en":
        folder /= lang  # the two editions' files have the same names
    click.echo(f"Lessons are in {folder} ({len(copy_lessons(folder, lang))} newly copied).")
    if models:
        os.environ["LABKIT_MODELS"] = os.path.abspath(models)
    if not copy_only:
        open_lab(folder, [f"--port={port}", *["--no-browser"] * no_browser])
