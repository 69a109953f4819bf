"""The `perdure` command.

It is the top layer, and may import anything.
"""

import gc
import logging

import click

from perdure.cli import agent, chaos, importing, kb, mcp, store, token
from perdure.cli.pages.commands import pages
from perdure.cli.zpm.group import zpm

_YOUNG_OBJECTS_MAX = 20_000


@click.group(
    commands=[
        agent.agent,
        kb.kb,
        pages,
        mcp.mcp,
        zpm,
        token.token,
        importing.importing,
        chaos.chaos,
        *store.COMMANDS,
    ]
)
@click.version_option(package_name="perdure")
def main() -> None:
    """Keep the state of AI agents alive across restarts, crashes and power cuts."""
    # What the imports made lasts until the exit, so no collection need look at it again.
    gc.freeze()
    # Above what a batch of requests holds, so that those which wait for a sync are not searched.
    gc.set_threshold(_YOUNG_OBJECTS_MAX)
    logging.basicConfig(format="%(levelname)s: %(message)s", level=logging.WARNING)
