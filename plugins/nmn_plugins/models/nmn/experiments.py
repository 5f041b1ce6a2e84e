"""The paper's recipe, and its Tables 2 and 3."""

from typing import Any

from nmn_schemas import AblationSpec

# The paper's model, with none of our additions. Sizes and schedules still follow the data.
PLAIN: dict[str, Any] = {
    "nmn.learned_words": False,
    "nmn.tied": False,
    "nmn.favour_options": False,
    "nmn.context": 1.0,
    "nmn.feature_dropout": 0.0,
    "nmn.dropout": 0.0,
    "balance_modules": True,
    "weak_teacher": False,
    "synthesize": 0,
    "curriculum": False,
}
PAPER_SCHEDULE: dict[str, Any] = {
    "optimizer": "sgd",
    "learning_rate": 0.1,
    "schedule": "constant",
    "weight_decay": 0.0,
    "clip": 0.0,
    "batch_size": 1024,
    "epochs": 50,
}
PAPER = {
    **PLAIN,
    **PAPER_SCHEDULE,
    "nmn.width": 768,
    "loss_weights.attention": 0.7,
    "loss_weights.boolean": 0.2,
    "loss_weights.answer": 0.1,
    "forcing_start": 1.0,
    "forcing_decay": 0.1,
}


def _row(guidance: str, matching: str) -> dict[str, Any]:
    return {"teacher_forcing": "TF" in guidance, "multi_task": "MT" in guidance, "matching": matching}


_MATCHINGS = ("hard", "soft")
TABLES = AblationSpec(
    name="nmn",
    summary="The paper's Tables 2 and 3, with two controls.",
    shared=PLAIN,
    tables={
        "Teacher guidance (Table 2)": {
            **{
                f"{kind}, {matching}": _row(kind, matching) for matching in _MATCHINGS for kind in ("TF", "MT", "TF+MT")
            },
            "no guidance": _row("", "soft"),
            "no program": {"model": "no-program"},
        },
        "Features (Table 3)": {
            f"{features}, {matching}": _row("TF+MT", matching) | {"features": features}
            for matching in _MATCHINGS
            for features in ("fasttext", "bert", "lxmert")
        },
    },
    published={
        "TF, hard": 0.548,
        "MT, hard": 0.598,
        "TF+MT, hard": 0.630,
        "TF, soft": 0.536,
        "MT, soft": 0.563,
        "TF+MT, soft": 0.632,
        "fasttext, hard": 0.495,
        "bert, hard": 0.506,
        "lxmert, hard": 0.630,
        "fasttext, soft": 0.511,
        "bert, soft": 0.485,
        "lxmert, soft": 0.632,
    },
)
