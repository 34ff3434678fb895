import os
from pathlib import Path

import click

FOLDER = click.Path(file_okay=False, path_type=Path)
RETIRED = ["06_recall.ipynb"]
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

    The lessons are copied into DIR (default: labkit-lessons) first. Your edits stay where they are until
    there is a new version of that lesson, and then your copy moves into a folder beside it.
    """
    from labkit.cli.delivery import deliver
    from labkit.cli.jupyter import open_lab
    from labkit.course.editions import learners_files

    if lang != "en":
        folder /= lang  # the two editions' files have the same names
    done = deliver(folder, learners_files(lang), RETIRED)
    added, updated = (sum(name.endswith(".ipynb") for name in names) for names in (done.added, done.updated))
    click.echo(f"Lessons are in {folder} ({added} newly copied, {updated} updated).")
    for file in done.kept:
        click.echo(f"Your earlier {file.name} is kept as {file}.")
    if models:
        os.environ["LABKIT_MODELS"] = os.path.abspath(models)
    if not copy_only:
        open_lab(folder, lang, [f"--port={port}", *(["--no-browser"] if no_browser else [])])
