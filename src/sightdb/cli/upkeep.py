"""The maintenance commands: `status`, `check`, `prune`, `windows`, `backup` and `restore`."""

import sys
from dataclasses import asdict, astuple
from pathlib import Path

import click

import sightdb
from sightdb.cli import options
from sightdb.cli.output import print_json, print_rows, printable
from sightdb.cli.progress import progress_bar

_MAX_FOLDERS = 30


@click.command()
@options.output_format
def status(form: str) -> None:
    """Show where the store is, what it holds, and the latest sweeps and failures."""
    with sightdb.Library() as library:
        state = library.status()
    if form == "json":
        return print_json(asdict(state))
    if form == "table":
        click.echo(printable(f"{state.home} ({state.database})"))
        totals = f"{state.frames:,} frames, {state.detections:,} detections"
        click.echo(f"{state.classes:,} classes, {'about ' if state.is_estimate else ''}{totals}")
        click.echo(f"{_usage(state.kept_windows)}\n")
    print_rows(form, ["collection", "indexed", "failed", "missing"], [*map(astuple, state.collections)])
    if form == "table" and state.latest_sweeps:
        click.echo()
        print_rows(form, [*vars(state.latest_sweeps[0])], [*map(astuple, state.latest_sweeps)])
    if form == "table" and state.latest_failures:
        click.echo()
        print_rows(form, ["latest failures", "cause"], [*map(astuple, state.latest_failures)])
    return None


@click.command()
@options.output_format
def check(form: str) -> None:
    """Verify the tables and the filter bank, and rebuild what is damaged. Other commands may be running."""
    with sightdb.Library() as library:
        findings = library.check()
    if findings or form != "table":
        print_rows(form, ["problem", "repaired"], [*map(astuple, findings)])
    if not all(finding.repaired for finding in findings):
        sys.exit("Error: some of the damage cannot be repaired from the store itself")
    click.echo("The store is sound now." if findings else "The store is sound.", err=True)


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
def prune(yes: bool) -> None:
    """Delete what is stored for missing files, and for the old bytes of edited ones."""
    with sightdb.Library() as library:
        if not yes:
            found = library.prune(dry_run=True)
            _print_folders(found)
            click.confirm(f"Delete {_counted(found)}?", abort=True, err=True)
        pruned = library.prune()
    if yes:
        _print_folders(pruned)
    click.echo(f"Deleted {_counted(pruned)}.", err=True)


def _print_folders(pruned: sightdb.Pruned) -> None:
    spared = "Kept, since the folder may be a drive that is away; if it is not, remove the folder:"
    for heading, folders in (("Missing files:", pruned.folders), (spared, pruned.spared)):
        lines = [f"{count:>9,}  {printable(folder)}" for folder, count in folders.items()]
        if len(lines) > _MAX_FOLDERS:
            lines[_MAX_FOLDERS:] = [f"and {len(lines) - _MAX_FOLDERS:,} more folders"]
        if lines:
            click.echo("\n".join([heading, *lines]), err=True)


@click.command()
@click.option("--cap", type=click.FloatRange(0, 1e9), metavar="GB", help="The disk space that they may take.")
@click.option("--clear", is_flag=True, help="Delete them all. No detection is lost.")
def windows(cap: float | None, clear: bool) -> None:
    """Show or limit the windows that are kept, so that a new neural class needs no file opened."""
    with sightdb.Library() as library:
        kept = library.keep_windows(cap_bytes=None if cap is None else int(cap * 1e9), clear=clear)
    click.echo(_usage(kept))


def _usage(kept: sightdb.KeptWindows) -> str:
    return f"Kept windows: {kept.bytes / 1e9:.2f} GB of at most {kept.cap_bytes / 1e9:g} GB"


def _counted(pruned: sightdb.Pruned) -> str:
    return f"{pruned.files:,} missing files, {pruned.frames:,} frames and {pruned.detections:,} detections"


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@options.replace_file
def backup(file: Path, replace: bool) -> None:
    """Write the whole store to one file. Other commands may be running.

    \b
      sightdb backup library.zip
    """
    with sightdb.Library() as library, progress_bar("Backing up", "tables") as progress:
        rows = library.backup(file, replace=replace, progress=progress)
    click.echo(printable(f"Wrote {_contents(rows)} to {file}."), err=True)


@click.command()
@click.argument("file", type=Path)
def restore(file: Path) -> None:
    """Fill an empty store from a backup.

    \b
      SIGHTDB_DATABASE_URL=postgresql://me@server/sightdb sightdb restore library.zip
    """
    with sightdb.Library() as library, progress_bar("Restoring", "tables") as progress:
        rows = library.restore(file, progress=progress)
    click.echo(f"Restored {_contents(rows)}.", err=True)


def _contents(rows: dict[str, int]) -> str:
    return f"{rows['class']:,} classes, {rows['file']:,} files and {rows['detection']:,} detections"
