"""The declaration of the experiments that `nmn ablate` runs."""

from typing import Any

from pydantic import Field

from nmn_schemas.declarations import Declaration


class AblationSpec(Declaration):
    """Tables of runs that differ only in what their rows say. Its name is the model that it studies."""

    kind = "ablation"

    shared: dict[str, Any] = Field({}, description="Settings of every row, by their `--set` keys.")
    tables: dict[str, dict[str, dict[str, Any]]] = Field(description="Title -> row -> that row's settings.")
    published: dict[str, float] = Field({}, description="Per row, the accuracy that the paper reports.")
