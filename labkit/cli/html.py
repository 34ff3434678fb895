from pathlib import Path

import click

from labkit.cli.lab import FOLDER, language


@click.command()
@click.argument("folder", metavar="[DIR]", default="site", type=FOLDER)
@language
@click.option("--live", is_flag=True, help="Both languages, and a JupyterLite that runs every lesson.")
def html(folder: Path, lang: str, live: bool) -> None:
    """Write the course, with its outputs, as web pages in DIR (default: site)."""
    from labkit.cli.delivery import deliver
    from labkit.cli.jupyter import executed
    from labkit.course import progress
    from labkit.course.editions import edition, in_language, lessons
    from labkit.language import LANGUAGES
    from labkit.site.live import check_tools, live_files
    from labkit.site.pages import page_files

    if live:
        check_tools()
    folder.mkdir(parents=True, exist_ok=True)
    files = live_files(click.echo) if live else {}
    written = list(LANGUAGES) if live else [lang]
    there = [
        each
        for each in LANGUAGES
        if each in written or (folder / in_language("00_start.html", each)).exists()
    ]
    for each in written:
        notebooks = [edition(lesson, each) for lesson in lessons()]
        if each != "en":  # only the English outputs are stored
            click.echo("Running the lessons, for their outputs in Chinese ...")
            notebooks = [executed(notebook, each) for notebook in progress(notebooks, "running")]
        files |= page_files(notebooks, each, there, live or (folder / "live/lab").is_dir())

    retired = [in_language("06_recall.html", each) for each in written]
    if live:  # packages have their versions in their names, so old ones would pile up
        retired += {file.relative_to(folder).as_posix() for file in folder.glob("live/static/*/*")} - set(
            files
        )
    for file in deliver(folder, files, retired).kept:
        click.echo(f"Your earlier {file.name} is kept as {file}.")
    if live:
        click.echo(f'Put {folder} on any static host, or run: python -m http.server --directory "{folder}"')
    else:
        click.echo(f"Open {folder / in_language('index.html', lang)}")
