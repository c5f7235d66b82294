"""The click options that several commands share."""

import csv
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from sightdb import HoughSettings, Recipe, Sampling, Settings, SightdbError, WtaSettings

Command = Callable[..., None]
Decorator = Callable[[Command], Command]
SavePicture = Callable[[Any], None] | None

_DEFAULT = Settings()
_PROBABILITY = click.FloatRange(0, 1)
_WTA_DEFAULTS = ",".join(f"{name}={value}" for name, value in vars(_DEFAULT.wta).items())


def _class_names(context: click.Context, option: click.Parameter, value: str | None) -> list[str] | None:
    if value is None:
        return None
    rows = csv.reader(value.splitlines(), skipinitialspace=True)
    return [name for row in rows for name in row if name.strip()]


def box(value: str) -> tuple[float, float, float, float]:
    """Parse X0,Y0,X1,Y1, as the type of an option."""
    try:
        x0, y0, x1, y1 = map(float, value.split(","))
    except ValueError:
        raise ValueError("give four numbers, like 40,60,300,280") from None
    return x0, y0, x1, y1


def choice(values: Sequence[str]) -> click.Choice[str]:
    """Return a parameter type that takes one of the values, in any letter case."""
    return click.Choice(values, case_sensitive=False)


def format_option(formats: Sequence[str], help: str, default: str | None = "table") -> Decorator:
    """Return the option --format, which a command receives as `form`."""
    return click.option("--format", "form", type=choice(formats), default=default, help=help)


def _wta(context: click.Context, option: click.Parameter, value: str | None) -> WtaSettings:
    try:
        pairs = (pair.split("=") for pair in value.split(",")) if value else ()
        return WtaSettings(**{name.strip().lower(): int(number) for name, number in pairs})
    except TypeError, ValueError:
        raise click.BadParameter(f"give some of {_WTA_DEFAULTS}") from None
    except SightdbError as error:
        raise click.BadParameter(str(error)) from None


output_format = format_option(["table", "json", "csv"], "The output format.")
classes = click.option("--classes", metavar="A,B", callback=_class_names, help="Only these classes.")
workers = click.option(
    "--workers", type=click.IntRange(1), metavar="N", help="Processes.  [default: one per core]"
)


training_split = click.option(
    "--split", metavar="NAME", help="A split of the dataset, or all.  [default: trainval, train, val or all]"
)
images = click.option("--images", metavar="DIR", help="The pictures, if they are not with the annotations.")
replace = click.option("--replace", is_flag=True, help="Make a new version of a class that exists.")
replace_file = click.option("--replace", is_flag=True, help="Overwrite the output file, whatever it holds.")
budget = click.option(
    "--budget",
    type=float,
    metavar="X",
    help="Time to spend on a class in each frame: 5 at first, or 1 for classes added by the thousand.",
)
floor = click.option(
    "--floor", type=float, metavar="P", help="The lowest confidence that sweeps store, up to 0.3."
)
min_seconds = click.option(
    "--min-seconds",
    type=click.FloatRange(0),
    metavar="S",
    help="Only objects that a video shows for so long.",
)
_max_pixels = click.option(
    "--max-pixels",
    default=_DEFAULT.max_pixels,
    metavar="N",
    help="Shrink larger pictures to this area; raise it for smaller objects.",
)


def picture_file(name: str, help: str) -> Decorator:
    """Add an option that names a picture to save, and --replace.

    The path is checked before the command runs. The command gets `save_picture`, a function that saves a
    Pillow image or a Matplotlib figure there, or None if the option was not given.
    """

    def check(context: click.Context, option: click.Parameter, value: Path | None) -> Path | None:
        if value and value.suffix.lower() not in (".png", ".jpg", ".jpeg"):
            raise click.BadParameter("its name must end in .png or .jpg")
        if value and not value.parent.is_dir():
            raise click.BadParameter(f"there is no folder {value.parent}")
        return value

    def decorate(command: Command) -> Command:
        file_type = click.Path(dir_okay=False, path_type=Path)

        @click.option(name, "picture_path", type=file_type, callback=check, metavar="FILE.png", help=help)
        @replace_file
        @functools.wraps(command)
        def checked(picture_path: Path | None, replace: bool, **choices: Any) -> None:
            if picture_path is None:
                return command(save_picture=None, **choices)
            from sightdb.plotting.picture_files import require_picture_path, save_picture

            require_picture_path(picture_path, replace)
            save = functools.partial(save_picture, path=picture_path, replace=replace)
            return command(save_picture=save, **choices)

        return checked

    return decorate


def file_filters(command: Command) -> Command:
    """Add the options that narrow a search or an export to some files."""
    media = click.option("--media", type=choice(["photo", "video"]), help="Only photos, or only videos.")
    return video_filters(media(command))


def video_filters(command: Command) -> Command:
    """Add those of `file_filters` that tell videos apart."""
    filters = [
        click.option("--collection", metavar="NAME", help="Only files in this collection."),
        click.option("--path", metavar="PATH", help="Only this file, or those under this folder or URL."),
        click.option(
            "--since", metavar="DATE", help="Only files taken from this year, month, day or time on."
        ),
        click.option("--until", metavar="DATE", help="Only files taken up to the end of this one."),
        click.option(
            "--where",
            metavar="KEY=VALUE",
            multiple=True,
            help="Only files with this in a manifest's column. Repeat it for more.",
        ),
    ]
    for option in reversed(filters):
        command = option(command)
    return command


def precision(help: str) -> Decorator:
    """Return the option --precision with this help."""
    return click.option("--precision", type=_PROBABILITY, metavar="P", help=help)


def min_confidence(help: str, default: float | None = None) -> Decorator:
    """Return the option --min-confidence with this help."""
    return click.option("--min-confidence", type=_PROBABILITY, default=default, metavar="P", help=help)


def settings(command: Command) -> Command:
    """Gather the options that say how a picture is searched into `settings`: the fields that were given."""

    @click.option(
        "--search",
        type=choice(Settings.MODES),
        default=_DEFAULT.search,
        help="How to propose locations: everywhere, by sketches, by hashing, or by a forest's votes.",
    )
    @click.option("--levels", default=_DEFAULT.levels_per_octave, metavar="N", help="HOG levels per octave.")
    @_max_pixels
    @click.option(
        "--min-pixels",
        default=_DEFAULT.min_pixels,
        metavar="N",
        help="Enlarge small pictures toward this area.",
    )
    @click.option("--wta", metavar="k=K,w=W,m=M", callback=_wta, help=f"Hashing.  [default: {_WTA_DEFAULTS}]")
    @click.option("--prune/--no-prune", default=True, help="With hough, prune votes by the taxonomy.")
    @click.option("--verify/--no-verify", default=True, help="With hough, score hypotheses by the models.")
    @click.option("--budget", type=float, metavar="X", help="Time per class.  [default: its own]")
    @functools.wraps(command)
    def gathered(levels: int, prune: bool, verify: bool, **choices: Any) -> None:
        if choices["search"] != "hough" and not (prune and verify):
            raise click.UsageError("--no-prune and --no-verify are for --search hough")
        choices["hough"] = HoughSettings(prune, verify)
        validated = gather(Settings, choices, levels_per_octave=levels)
        renamed = {"levels_per_octave": "levels", "hough": "prune" if verify else "verify"}
        command(settings=_explicit_fields(validated, **renamed), **choices)

    return gathered


def gather(kind: Any, choices: dict[str, Any], **fixed: Any) -> Any:
    """Remove the fields of the dataclass `kind` from `choices`, and return an instance with them."""
    try:
        return kind(**fixed, **{name: choices.pop(name) for name in vars(kind()) if name not in fixed})
    except SightdbError as error:
        raise click.UsageError(str(error)) from None


def _explicit_fields(instance: Any, **parameters: str) -> dict[str, Any]:
    """Return the fields of a dataclass whose options the user gave. `parameters` maps renamed ones."""
    source = click.get_current_context().get_parameter_source
    fields = vars(instance).items()
    return {
        name: value for name, value in fields if source(parameters.get(name, name)) != ParameterSource.DEFAULT
    }


def _frames(context: click.Context, option: click.Parameter, value: str) -> float | str:
    try:
        return float(value.removesuffix("s"))
    except ValueError:
        return value.lower()


def sampling(command: Command) -> Command:
    """Gather the options that pick a video's frames into one `sampling` argument."""

    @click.option(
        "--frames",
        default=Sampling.frames,
        callback=_frames,
        metavar="motion|shots|keyframes|SECONDS",
        help="Which frames of a video to score.",
    )
    @click.option(
        "--longest-gap",
        "longest_gap_s",
        type=float,
        metavar="SECONDS",
        help="Sample this often where nothing happens.  [default: 120 with motion, 5 with shots]",
    )
    @click.option(
        "--max-per-minute",
        type=float,
        default=Sampling.max_per_minute,
        metavar="FRAMES",
        help="With motion, the most frames a minute.",
    )
    @functools.wraps(command)
    def gathered(**choices: Any) -> None:
        command(sampling=_explicit_fields(gather(Sampling, choices)), **choices)

    return gathered


def _prior(context: click.Context, option: click.Parameter, value: str | None) -> float | str | None:
    if value is None:
        return None
    return "dataset" if value.lower() == "dataset" else float(click.FLOAT(value, option, context))


def recipe(command: Command) -> Command:
    """Gather the options that say how classes are trained into one `recipe` argument."""
    default = Recipe()

    @click.option(
        "--effort",
        type=choice(Recipe.EFFORTS),
        default=default.effort,
        help="Closed form in seconds, or a latent SVM with hard negatives.",
    )
    @click.option(
        "--engine",
        type=choice(Recipe.ENGINES),
        help="Edge templates, a pretrained detector, or the better of them for each class.  "
        "[default: dpm; auto in a store with neural classes; neural with no pictures]",
    )
    @click.option(
        "--checkpoint", default=default.checkpoint, metavar="NAME|DIR", help="The neural engine's detector."
    )
    @click.option("--naming", default=default.naming, metavar="NAME|DIR|none", help="Its image-text model.")
    @click.option(
        "--components", type=int, metavar="N", help="Mixture components.  [default: up to 3, by its examples]"
    )
    @click.option("--parts", default=default.parts, metavar="N", help="Parts per component.")
    @click.option("--root/--no-root", default=default.root, help="With no root filter, parts tile the box.")
    @click.option(
        "--held-out", default=default.held_out, metavar="SHARE", help="Pictures held out for validation."
    )
    @click.option(
        "--prior",
        callback=_prior,
        metavar="N|dataset",
        help="Expected objects per frame in your library.  [default: 0.05, or 0.001 by the thousand]",
    )
    @budget
    @floor
    @_max_pixels
    @click.option("--seed", default=default.seed, metavar="N", help="The random seed.")
    @functools.wraps(command)
    def gathered(**choices: Any) -> None:
        command(recipe=gather(Recipe, choices), **choices)

    return gathered
