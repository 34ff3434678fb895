from pathlib import Path

import click

from labkit.cli.lab import FOLDER, language


@click.command()
@click.argument("folder", metavar="[DIR]", default="site", type=FOLDER)
@language
def html(folder: Path, lang: str) -> None:
    """Write the course, with its outputs, as web pages in DIR (default: site)."""
    from labkit.cli.jupyter import write_html

    folder = folder if lang == "en" else folder / lang
    for file in write_html(folder, lang).kept:
        click.echo(f"{file.name} was not labkit's own page, so it is kept as {file}.")
    click.echo(f"Open {folder / '00_start.html'}")
