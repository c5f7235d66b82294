"""Options that several commands share."""

import csv
import functools
from collections.abc import Callable
from typing import Any

import click

from sightdb import Settings, SightdbError, WtaSettings

_DEFAULT = Settings()
_WTA_DEFAULTS = ",".join(f"{name}={value}" for name, value in vars(_DEFAULT.wta).items())


def _class_names(context: click.Context, option: click.Parameter, value: str | None) -> list[str] | None:
    return (
        None
        if value is None
        else [
            name
            for row in csv.reader(value.splitlines(), skipinitialspace=True)
            for name in row
            if name.strip()
        ]
    )


def _wta(context: click.Context, option: click.Parameter, value: str | None) -> WtaSettings:
    try:
        pairs = (pair.split("=") for pair in value.split(",")) if value else ()
        return WtaSettings(**{name.strip().lower(): int(number) for name, number in pairs})
    except (TypeError, ValueError):
        raise click.BadParameter(f"give some of {_WTA_DEFAULTS}") from None
    except SightdbError as error:
        raise click.BadParameter(str(error)) from None


output_format = click.option(
    "--format",
    "form",
    type=click.Choice(["table", "json", "csv"], case_sensitive=False),
    default="table",
    show_default=True,
    help="How to print.",
)
classes = click.option("--classes", metavar="A,B", callback=_class_names, help="Only these classes.")
workers = click.option(
    "--workers", type=click.IntRange(1), metavar="N", help="Processes.  [default: one a core]"
)


def min_confidence(help: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option("--min-confidence", type=click.FloatRange(0, 1), metavar="P", help=help)


def settings(command: Callable[..., None]) -> Callable[..., None]:
    """Gather the options that say how a picture is searched into one `settings` argument."""

    @click.option(
        "--search",
        type=click.Choice(Settings.MODES, case_sensitive=False),
        default=_DEFAULT.search,
        show_default=True,
        help="How to propose places: every filter everywhere, or by hashing.",
    )
    @click.option(
        "--levels",
        default=_DEFAULT.levels_per_octave,
        metavar="N",
        show_default=True,
        help="Pyramid levels an octave.",
    )
    @click.option(
        "--max-pixels",
        default=_DEFAULT.max_pixels,
        metavar="N",
        show_default=True,
        help="Shrink larger pictures to this area; raise it to find smaller objects.",
    )
    @click.option("--wta", metavar="k=K,w=W,m=M", callback=_wta, help=f"Hashing.  [default: {_WTA_DEFAULTS}]")
    @functools.wraps(command)
    def gathered(search: str, levels: int, max_pixels: int, wta: WtaSettings, **others: Any) -> None:
        try:
            chosen = Settings(search, levels, max_pixels, wta)
        except SightdbError as error:
            raise click.UsageError(str(error)) from None
        command(settings=chosen, **others)

    return gathered
