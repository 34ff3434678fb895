import json
import os
import sys

import click

QUIET_BYTES = 30_000_000  # about two seconds' work


@click.command()
@click.argument("log", nargs=-1, required=True, type=click.Path(allow_dash=True))
@click.option("--profile", help="A profile's name or a .toml file.  [default: chosen from each model]")
@click.option("--json", "as_json", is_flag=True, help="Print every request and break as JSON.")
@click.option(
    "--check", is_flag=True, help="Exit 1 on a repairable break, a rejected request or a skipped record."
)
@click.option(
    "--allow",
    multiple=True,
    metavar="NAME",
    help="A cause or reason that --check lets pass, such as compaction.",
)
def audit(
    log: tuple[str, ...], profile: str | None, as_json: bool, check: bool, allow: tuple[str, ...]
) -> None:
    """Find where a log of requests broke the cache, why, and what that cost.

    LOG is a file (JSON lines, JSON or HAR, perhaps gzipped), a folder, or - for standard input.
    """
    from labkit.audit import audit as run_audit
    from labkit.audit.summary import skipped_lines, summary

    if allow and not check:
        raise click.UsageError("--allow goes with --check.")
    is_short = all(os.path.isfile(name) for name in log) and sum(map(os.path.getsize, log)) < QUIET_BYTES
    report = run_audit(log, profile, progress=not is_short and sys.stderr.isatty())
    passes = report.passes(allow)
    if as_json:
        for line in skipped_lines(report):
            click.echo(line, err=True)
    click.echo(json.dumps(report.to_json(), indent=2) if as_json else summary(report))
    if check and not passes:
        click.echo("The check failed.", err=True)
        sys.exit(1)
