from pathlib import Path

import click

from labkit.commands.lab import FOLDER, language


@click.command()
@click.argument("folder", metavar="[DIR]", default="site", type=FOLDER)
@language
def html(folder: Path, lang: str) -> None:
    """Write the course, with its outputs, as web pages in DIR (default: site)."""
    from labkit.course.lab import write_html

    click.echo(f"Open {write_html(folder if lang == 'en' else folder / lang, lang)}")
