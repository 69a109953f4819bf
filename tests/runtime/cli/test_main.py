"""What all commands share."""

import click
import pytest
from click.testing import CliRunner

from perdure.cli import main

URL = "postgresql://ada:hunter2@db/agents"


@pytest.mark.parametrize(
    "arguments",
    [
        ["status", URL],
        ["status", "host=db password='a hunter2'"],
        ["status", "host=db", "password=hunter2"],
        ["status", "postgresql://db/agents?password=hunter2"],
        ["agent", "list", "jdbc:" + URL],
        ["agent", "serve", f"--port={URL}\\"],
        [URL],
    ],
)
def test_a_usage_error_shows_no_password(arguments):
    done = CliRunner().invoke(main, arguments)
    assert done.exit_code == 2
    assert "hunter2" not in done.output and "--store" in done.output


def test_a_misspelt_command_gets_whatever_hint_click_has():
    plain = click.Group(commands=[click.Command("status")])
    shown = [CliRunner().invoke(group, ["statu"]).output for group in (main, plain)]
    assert shown[0].splitlines()[-1] == shown[1].splitlines()[-1]
