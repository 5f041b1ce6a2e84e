"""How commands show their help."""

import typer
from typer.core import TyperGroup


def group(
    help: str | None = None,
    epilog: str | None = None,
    add_completion: bool = False,
    kind: type[TyperGroup] = TyperGroup,
) -> typer.Typer:
    return typer.Typer(
        cls=kind,
        help=help,
        epilog=epilog,
        add_completion=add_completion,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
