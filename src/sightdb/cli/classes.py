"""`sightdb class ...` and `sightdb train`."""

import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

import sightdb
from sightdb.cli import options
from sightdb.cli.output import print_facts, print_rows, printable
from sightdb.cli.progress import progress_bar
from sightdb.text import as_text

_LOW_RECALL, _LOW_AP, _MAX_PRINTED = 0.2, 0.6, 100
_LISTED = ("name", "mid", "engine", "version", "components", "parts", "ap", "ap_objects", "recall", "flag")
_MARK_COLUMNS = (
    "mark_id", "is_right", "path", "frame_id", "time_s", "x0", "y0", "x1", "y1", "marked_at", "is_track"
)  # fmt: skip


@click.group("class")
def group() -> None:
    """Add, import, export, list, show, set, link, rename, teach, refine, restore and remove classes."""


def _print_classes(form: str, classes: Sequence[sightdb.ClassInfo], columns: Sequence[str] = _LISTED) -> None:
    if form == "csv":  # Programs may read the older columns by their position.
        columns = sorted(columns, key=lambda column: column == "ap_objects")
    print_rows(form, columns, [[getattr(info, column) for column in columns] for info in classes])


def _grounds(choice: sightdb.EngineChoice) -> str:
    if not choice.aps:
        return "comparing takes no words, and two pictures or more with boxes or --negatives"
    aps = ", ".join(f"{engine} {ap:.2f}" for engine, ap in choice.aps.items())
    is_close = choice.aps[choice.engine] < max(choice.aps.values())
    return (
        f"the cross-validated APs on {choice.objects:,} objects are {aps}" + ", too close to call" * is_close
    )


def _is_weak_part_model(info: sightdb.ClassInfo) -> bool:
    is_low = (info.ap is not None and info.ap < _LOW_AP) or (
        info.recall is not None and info.recall < _LOW_RECALL
    )
    return info.parts > 0 and (is_low or bool(info.flag))


def _print_report(form: str, report: sightdb.TrainingReport) -> None:
    _print_classes(form, report.classes[: _MAX_PRINTED if form == "table" else None])
    if not 0 < len(report.classes) <= _MAX_PRINTED:
        click.echo(f"Classes added: {len(report.classes):,}. `sightdb class list` shows all.", err=True)
    for name, choice in [*report.choices.items()][:_MAX_PRINTED]:
        click.echo(printable(f"Kept {choice.engine} for {name!r}: {_grounds(choice)}."), err=True)
    if report.withheld:
        never = sum(outcome == "never" for outcome in report.withheld.values())
        click.echo(
            f"Names withheld because they could label or insult people: {never:,} never fire, and "
            f"{len(report.withheld) - never:,} fire only where no person is seen. "
            "To have one anyway: `sightdb class add NAME --replace`.",
            err=True,
        )
    if unmeasured := sum(info.recall is None and info.source != "words" for info in report.classes):
        click.echo(f"Classes with too few pictures to hold any out, so with no AP: {unmeasured:,}.", err=True)
    if any(info.ap is None and info.recall is not None for info in report.classes):
        click.echo("AP needs boxes, or pictures without the class as --negatives.", err=True)
    if any(info.recall is not None and info.recall < _LOW_RECALL for info in report.classes):
        hint = "search with --precision, try --effort full, or if it is common in your library, --prior"
        click.echo(f"A class of low recall is seldom confident enough to show in searches: {hint}.", err=True)
    if not report.choices and any(map(_is_weak_part_model, report.classes)):
        click.echo("`--engine auto --replace` also tries the neural engine, and keeps the better.", err=True)
    if report.failed:
        errors = (f"Error: cannot train {name!r}: {cause}" for name, cause in report.failed.items())
        sys.exit("\n".join(map(printable, errors)))


@group.command()
@click.argument("name", required=False)
@click.option("--images", metavar="DIR", help="Example pictures, with or without boxes among them.")
@click.option("--annotations", metavar="PATH", help="Their boxes: VOC XML, COCO JSON, YOLO or CSV.")
@click.option("--label", help="The annotations' label to use.  [default: NAME, or the only one]")
@click.option("--negatives", metavar="DIR", help="Pictures without the class, to measure it against.")
@click.option("--words", multiple=True, metavar="TEXT", help="A neural text prompt. May be repeated.")
@click.option("--mid", help="Its Freebase or WordNet id.  [default: that of the one entity named NAME]")
@click.option("--manifest", type=Path, metavar="FILE.csv", help="Instead, a row for each of many classes.")
@click.option(
    "--vocabulary", type=click.Choice(["everyday"]), help="Instead, over 1,000 everyday things and scenes."
)
@click.option("--entities", is_flag=True, help="Instead, a neural class for each loaded entity.")
@click.option("--under", metavar="ENTITY", help="With --entities, only this one and those under it.")
@click.option("--type", "kind", metavar="TYPE", help="With --entities, only those of this type.")
@options.replace
@options.recipe
@options.workers
@options.output_format
def add(
    name: str | None, manifest: Path | None, vocabulary: str | None, entities: bool, form: str, **choices: Any
) -> None:
    """Make a class from its name or from example pictures, and say how good it is.

    \b
      sightdb class add "rubber duck"
      sightdb class add --vocabulary everyday
      sightdb class add --entities --under animal
      sightdb class add raccoon --images raccoons/
      sightdb class add raccoon --images photos/ --annotations boxes.json --effort full
      sightdb class add --manifest classes.csv
    """
    fields = ("images", "annotations", "label", "negatives", "mid", "words")
    class_fields = {field: choices.pop(field) for field in fields}
    entity_filters = {field: choices.pop(field) for field in ("under", "kind")}
    entities = entities or any(entity_filters.values())
    modes = [name is not None, bool(manifest), bool(vocabulary), entities]
    if modes.count(True) != 1 or (name is None and any(class_fields.values())):
        raise click.UsageError(
            "give either a NAME with its pictures, or --manifest, --vocabulary or --entities"
        )
    with sightdb.Library() as library, progress_bar("Training", "steps") as progress:
        if vocabulary:
            report = library.add_vocabulary(vocabulary, recipe=choices["recipe"], progress=progress)
        elif entities:
            report = library.add_entities(
                **entity_filters, recipe=choices["recipe"], workers=choices["workers"], progress=progress
            )
        else:
            new = manifest or sightdb.NewClass(name or "", **class_fields)
            report = library.add_classes(new, progress=progress, **choices)
    _print_report(form, report)


@click.command()
@click.argument("dataset")
@options.training_split
@options.images
@options.classes
@options.replace
@options.recipe
@options.workers
@options.output_format
def train(dataset: str, form: str, **choices: Any) -> None:
    """Train a class for each label of a dataset. After an interruption, run it again to resume.

    DATASET is VOC XML, COCO JSON, YOLO, a CSV of boxes, or a folder for each class.

    \b
      sightdb train VOCdevkit/VOC2007 --split trainval --effort full
    """
    with sightdb.Library() as library, progress_bar("Training", "steps") as progress:
        report = library.train(dataset, progress=progress, **choices)
    _print_report(form, report)


@group.command("import")
@click.argument("files", nargs=-1, type=click.Path(path_type=Path, readable=False))
@click.option("--starter", is_flag=True, help="The twenty everyday classes that come with sightdb.")
@click.option("--name", help="The class's name, if not the one in the file.")
@options.replace
@options.output_format
def import_(files: tuple[Path, ...], starter: bool, name: str | None, replace: bool, form: str) -> None:
    """Register packs and voc-release5 star models (.mat), all or none.

    \b
      sightdb class import animals.pack
      sightdb class import car_final.mat --name automobile
    """
    paths = [*files, sightdb.STARTER_PACK] if starter else files
    if not paths:
        raise click.UsageError("give one or more FILES, or --starter")
    with sightdb.Library() as library:
        _print_classes(form, library.import_classes(paths, name=name, replace=replace))


@group.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@options.classes
@click.option("--with-examples", is_flag=True, help="Include the crops of your pictures that trained them.")
@options.replace_file
def export(file: Path, classes: list[str] | None, with_examples: bool, replace: bool) -> None:
    """Write classes as a pack, for another store.

    \b
      sightdb class export animals.pack --classes raccoon,fox
    """
    if file.suffix.lower() != ".pack":
        raise click.BadParameter("its name must end in .pack", param_hint="FILE")
    with sightdb.Library() as library:
        count = library.export_classes(file, classes, examples=with_examples, replace=replace)
    click.echo(printable(f"Classes written to {file}: {count:,}."), err=True)


@group.command("list")
@click.argument("words", nargs=-1)
@click.option("--limit", type=click.IntRange(1), metavar="N", help="List at most N.")
@options.output_format
def list_(words: tuple[str, ...], limit: int | None, form: str) -> None:
    """List the classes, each with its latest AP: all, those with WORDS in their name, or those of a MID.

    \b
      sightdb class list terrier --limit 20
    """
    with sightdb.Library() as library:
        classes = library.find_classes(" ".join(words), limit=limit)
    _print_classes(form, classes)
    if not classes:
        none = "No classes yet. Use `sightdb class add`, or `sightdb class import --starter`."
        click.echo("No class matches." if words else none, err=True)


@group.command()
@click.argument("name")
@options.picture_file("--draw", "Draw its filters, and its best and worst hits and examples.")
@options.output_format
def show(name: str, save_picture: options.SavePicture, form: str) -> None:
    """Show one class.

    \b
      sightdb class show bicycle --draw bicycle.png
    """
    with sightdb.Library() as library:
        facts = asdict(library.classes(name)[0]) | {"detections": library.count_detections(name)}
        if save_picture:
            save_picture(library.draw_class(name))
    print_facts(form, facts)


@group.command("set")
@click.argument("names", nargs=-1)
@click.option("--all", "every", is_flag=True, help="Every class of the store.")
@click.option("--thorough", is_flag=True, help="The budget and floor of a class that is added on its own.")
@options.budget
@options.floor
@click.option("--prior", type=float, metavar="N", help="Expected objects per frame in your library.")
@options.output_format
def set_(names: tuple[str, ...], every: bool, form: str, **choices: Any) -> None:
    """Change how deeply classes are searched and stored, or how common they are taken to be.

    \b
      sightdb class set raccoon fox --thorough --prior 0.05
    """
    if bool(names) == every or all(value is None or value is False for value in choices.values()):
        raise click.UsageError("give NAMES or --all, and one of --thorough, --budget, --floor and --prior")
    with sightdb.Library() as library:
        classes = library.set_classes(names or [info.name for info in library.classes()], **choices)
    columns = ("name", "version", "budget", "prior", "floor")
    _print_classes(form, classes[: _MAX_PRINTED if form == "table" else None], columns)
    click.echo("`sightdb index` will score what has changed.", err=True)


@group.command()
@click.argument("name")
@click.argument("entity", required=False)
@click.option("--none", is_flag=True, help="Remove its MID.")
@options.output_format
def link(name: str, entity: str | None, none: bool, form: str) -> None:
    """Link a class to a Freebase entity: a MID, or a name that only one has. The default is its own name.

    \b
      sightdb class link jaguar /m/0449p
    """
    with sightdb.Library() as library:
        library.link_class(name, None if none else entity or name)
        _print_classes(form, library.classes(name))


@group.command()
@click.argument("old")
@click.argument("new")
@options.output_format
def rename(old: str, new: str, form: str) -> None:
    """Rename a class. It keeps its versions, detections, marks and entity.

    \b
      sightdb class rename tvmonitor screen
    """
    with sightdb.Library() as library:
        _print_classes(form, [library.rename_class(old, new)])


@group.command()
@click.argument("name")
@options.output_format
def versions(name: str, form: str) -> None:
    """List a class's versions, each with its latest AP. `sightdb eval --version` measures an old one.

    \b
      sightdb class versions raccoon
    """
    with sightdb.Library() as library:
        rows = [vars(version) for version in library.class_versions(name)]
    print_rows(form, [*rows[0]], [[*row.values()] for row in rows])


@group.command()
@click.argument("name")
@click.argument("version", type=int)
@options.output_format
def restore(name: str, version: int, form: str) -> None:
    """Bring back an earlier version of a class, as its newest.

    \b
      sightdb class restore raccoon 1
    """
    with sightdb.Library() as library:
        _print_classes(form, [library.restore_class(name, version)])
    click.echo("`sightdb index` will score what has changed.", err=True)


@group.command()
@click.argument("name")
@click.option(
    "--box",
    "boxes",
    type=(int, options.box),
    multiple=True,
    required=True,
    metavar="FRAME_ID X0,Y0,X1,Y1",
    help="An object in an indexed frame. May be repeated.",
)
@options.output_format
def teach(name: str, boxes: tuple[tuple[int, sightdb.results.Box], ...], form: str) -> None:
    """Start a class from boxes in indexed frames, or add them to a class that exists.

    \b
      sightdb class teach raccoon --box 17 40,30,220,190 --box 52 10,80,150,200
    """
    with sightdb.Library() as library, progress_bar("Training", "steps") as progress:
        info = library.teach(name, boxes, progress=progress)
    _print_classes(form, [info])
    click.echo("`sightdb index` will score it afresh.", err=True)


@group.command("marks")
@click.argument("name")
@click.option("--remove", "removed", type=int, multiple=True, metavar="MARK", help="First delete this mark.")
@click.option("--limit", type=click.IntRange(1), default=100, metavar="N", help="List at most N.")
@click.option("--after", type=int, metavar="MARK", help="List those that are older than this one.")
@options.output_format
def marks_(name: str, removed: tuple[int, ...], limit: int, after: int | None, form: str) -> None:
    """List a class's right and wrong marks, latest first, or remove some.

    \b
      sightdb class marks raccoon
      sightdb class marks raccoon --remove 17
    """
    with sightdb.Library() as library:
        for mark_id in removed:
            library.unmark(mark_id, name=name)
        found = library.marks(name, limit=limit, after=after)
    print_rows(form, _MARK_COLUMNS, [*map(_mark_row, found)])


def _mark_row(mark: sightdb.ClassMark) -> list[Any]:
    edges = {name: round(edge, 2) for name, edge in zip(("x0", "y0", "x1", "y1"), mark.box, strict=True)}
    cells = vars(mark) | edges | {"path": mark.path and as_text(mark.path)}
    return [cells[column] for column in _MARK_COLUMNS]


@group.command()
@click.argument("name")
@click.option("--undo", is_flag=True, help="Bring back the model from before the last refinement.")
@options.output_format
def refine(name: str, undo: bool, form: str) -> None:
    """Retrain a class on the marks that were made in `sightdb serve`, and give its AP before and after."""
    with sightdb.Library() as library, progress_bar("Reading", "frames") as progress:
        if undo:
            info, facts = library.undo_refinement(name), {}
        else:
            facts = dict(vars(library.refine(name, progress=progress)))
            info = facts.pop("info")
    if form != "json":
        facts = {key: value for key, value in facts.items() if not key.startswith("precisions")}
    print_facts(form, {"name": info.name, "version": info.version, **facts})
    if not facts.get("is_conclusive", True):
        click.echo("The APs mean little with under ten right marks or ten wrong ones.", err=True)
    if facts.get("accepted", True):
        click.echo("`sightdb index` will score it afresh.", err=True)
    else:
        click.echo("A new version would rank the marks worse, so the class stays as it was.", err=True)


@group.command()
@click.argument("names", nargs=-1, required=True)
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
def remove(names: tuple[str, ...], yes: bool) -> None:
    """Delete classes, with their models and detections."""
    with sightdb.Library() as library:
        listed = ", ".join(info.name for info in library.classes(names))
        what = printable(f"{listed} and {library.count_detections(names):,} detections")
        if marks := library.count_marks(names):
            what += f", with {marks:,} marks"
        if not yes:
            click.confirm(f"Remove {what}?", abort=True, err=True)
        library.remove_classes(names)
    click.echo(f"Removed {what}.", err=True)
