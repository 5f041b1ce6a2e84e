import os
import subprocess
import sysconfig
from pathlib import Path

import pytest
from typer.main import get_command

from nmn_cli.main import app
from nmn_schemas import RunConfig


def commands(group):
    for command in group.commands.values():
        yield from commands(command) if hasattr(command, "commands") else [command]


def test_every_command_has_examples_and_every_option_has_help():
    found = list(commands(get_command(app)))
    assert len(found) >= 18
    assert [command.name for command in found if "Examples:" not in (command.epilog or "")] == []
    assert [(command.name, each.name) for command in found for each in command.params if not each.help] == []


@pytest.mark.parametrize(("typed", "offered"), [("nmn ab", "ablate"), ("nmn train --mat", "--matching")])
def test_shell_completion(typed, offered):
    asking = {"_NMN_COMPLETE": "complete_bash", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    script = Path(sysconfig.get_path("scripts")) / "nmn"
    assert subprocess.check_output([script], env=os.environ | asking, text=True).split() == [offered]


def test_every_setting_is_listed_with_its_meaning(nmn):
    listed = {each["key"]: each["meaning"] for each in nmn("settings", "list", "--json").json}
    assert [name for name in [*RunConfig.model_fields, "nmn.width"] if not listed.get(name)] == ["settings"]
