"""Shows progress on stderr."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

_SECONDS_BETWEEN_LINES = 10


@contextmanager
def progress_bar(verb: str, unit: str = "files") -> Iterator[Callable[[float, int], None]]:
    """Yield a callback that draws a progress bar, or prints a line now and then if there is no terminal."""
    from rich import progress as rich
    from rich.console import Console

    console = Console(stderr=True)
    columns = (rich.TextColumn(verb), rich.BarColumn(), rich.TextColumn("{task.fields[state]}"))
    with rich.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task, last_line = bar.add_task(verb, total=None, state=""), -math.inf

        def advance(done: float, total: int) -> None:
            nonlocal last_line
            bar.update(task, completed=done, total=total)
            state = f"{int(done):,}/{total:,} {unit}"
            rate = bar.tasks[0].speed
            left = bar.tasks[0].time_remaining
            if rate and left is not None:
                state += f", {rate:.1f}/s, {left // 3600:.0f}:{left // 60 % 60:02.0f}:{left % 60:02.0f} left"
            bar.update(task, state=state)
            is_due = done == total or time.monotonic() - last_line > _SECONDS_BETWEEN_LINES
            if is_due and not console.is_terminal:
                last_line = time.monotonic()
                click.echo(f"{verb} {state}", err=True)

        yield advance
