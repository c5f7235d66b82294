"""The command `sightdb serve`, which runs the web page."""

from contextlib import suppress

import click

import sightdb


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=8765, metavar="N", help="0 picks a free one.")
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Where to listen.")
@click.option(
    "--allow-host", "names", multiple=True, metavar="NAME", help="A name by which browsers reach it."
)
def serve(host: str, port: int, names: tuple[str, ...]) -> None:
    """Search, review and refine classes in a browser, until Ctrl-C. It prints the address to open."""
    from sightdb.web import app

    if host not in ("127.0.0.1", "localhost", "::1"):
        click.echo(
            "This is plain HTTP: whoever sees the traffic can see your pictures and the token.", err=True
        )
    with sightdb.Library() as library, suppress(KeyboardInterrupt):
        app.serve(library, host, port, names, click.echo)
