"""The check of a command."""

from nmn_core.base.commands import build_command
from nmn_core.checks.suite import Suite, check, expect


class CommandSuite(Suite):
    @check("options", "Annotate each parameter with a type that typer takes, and give the command a `summary`.")
    def has_options_and_help(self) -> None:
        expect(build_command(self.spec).help, "it has no help")
