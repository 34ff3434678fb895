import json
from pathlib import Path

import click

QUIET_BYTES = 30_000_000  # about two seconds' work


@click.command()
@click.argument("log", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--profile", help="A profile's name or a .toml file.  [default: chosen from each model]")
@click.option("--json", "as_json", is_flag=True, help="Print every request and break as JSON.")
def audit(log: Path, profile: str | None, as_json: bool) -> None:
    """Find where a log of requests broke the cache, why, and what that cost."""
    from labkit.audit import audit as run_audit
    from labkit.views.audit import summary

    report = run_audit(log, profile, progress=log.stat().st_size > QUIET_BYTES)
    if not as_json:
        click.echo(summary(report))
        return
    for skipped in report.skipped[:10]:
        click.echo(f"Skipped line {skipped['line']}: {skipped['problem']}.", err=True)
    click.echo(json.dumps(report.to_json(), indent=2))
