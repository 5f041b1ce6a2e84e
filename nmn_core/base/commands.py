"""A plugin's command, as typer takes it."""

from collections.abc import Callable
from inspect import Parameter, signature
from typing import Annotated, Any

import typer

from nmn_core.base.registry import load
from nmn_core.base.settings import build_config, parse_assignments, settings_of
from nmn_schemas import CommandSpec, NmnError
from nmn_schemas.errors import PluginError

Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Any setting, such as nmn.width=256. May be repeated."),
]


def examples(*lines: str) -> str:
    """An epilog for --help. The \\b keeps its lines from being re-wrapped."""
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)


def build_command(spec: CommandSpec) -> Any:
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    function = load(spec.command)
    epilog = examples(*spec.examples) if spec.examples else None
    app.command(spec.name, help=spec.summary or None, epilog=epilog)(
        _with_settings(spec, function) if spec.settings else function
    )
    return typer.main.get_command(app)


def _with_settings(spec: CommandSpec, function: Callable[..., Any]) -> Callable[..., Any]:
    """The function's parameter `settings` becomes the option --set."""

    def command(settings: list[str] | None, **options: Any) -> None:
        given = parse_assignments(settings or [])
        for key in given:
            if not key.lower().startswith(f"{spec.name.lower()}."):
                raise NmnError(
                    f"{key} is no setting of the command {spec.name!r}. Write --set {spec.name}.FIELD=VALUE."
                )
        function(settings=settings_of(spec, build_config(given)), **options)

    own = signature(function, eval_str=True)
    if "settings" not in own.parameters:
        raise PluginError(f"The command {spec.name!r} declares settings, so its function needs a parameter `settings`.")
    others = [each for each in own.parameters.values() if each.name != "settings"]
    parameters = [*others, Parameter("settings", Parameter.KEYWORD_ONLY, default=None, annotation=Assignments)]
    vars(command)["__signature__"] = own.replace(parameters=parameters)
    command.__annotations__ = {
        each.name: each.annotation for each in parameters if each.annotation is not Parameter.empty
    }
    command.__doc__ = function.__doc__
    return command
