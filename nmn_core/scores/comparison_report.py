"""A comparison as tables and as a figure."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from nmn_core.base.files import atomic
from nmn_core.scores.tables import Table, csv_table, latex_table, markdown_table, mean_and_spread

TABLES = (".md", ".csv", ".tex", ".json")
_PARTS = {"by_type": "question type", "by_module": "module"}


def comparison_tables(summary: dict[str, Any], breakdowns: bool = True) -> list[Table]:
    """Of more than three groups, only the pairs with the first are shown."""
    groups = summary["groups"]
    keys = list(groups[0]["settings"])
    declines = any(each["declined"] for each in groups)
    rows = [
        [
            each["name"],
            len(each["runs"]),
            mean_and_spread(each["accuracy"]),
            *([_points(each["declined"])] if declines else []),
            _points(each["blind_accuracy"]),
            *(_setting(each["settings"][key]) for key in keys),
        ]
        for each in groups
    ]
    title = (
        f"Accuracy in percent on {summary['split']} ({summary['questions']:,} questions, "
        f"{summary['images']:,} images), mean ± standard deviation over seeds"
    )
    title += ". Declined questions count as wrong" * declines
    title += "".join(f". {each['name']}: {each['caveat']}" for each in groups if each["caveat"])
    tables = [Table(title, ["Run", "Seeds", "Accuracy", *["Declined"] * declines, "Blind", *keys], rows)]
    pairs = _shown_pairs(summary)
    tested = ["Difference", "95% interval", "p"]
    if pairs:
        rows = [[each["first"], each["second"], *_tested(each)] for each in pairs]
        title = "The second less the first, in points"
        if len(groups) == 1 or sum(len(each["runs"]) == 1 for each in groups) > 1:
            title += ". Between two single runs, p covers the choice of images and not the luck of the seed"
        tables.append(Table(title, ["First", "Second", *tested], rows))
    for pair in pairs if breakdowns else ():
        for part, noun in _PARTS.items():
            rows = [
                [
                    name,
                    f"{each['questions']:,}",
                    _points(each["first_accuracy"]),
                    _points(each["second_accuracy"]),
                    *_tested(each),
                ]
                for name, each in pair[part].items()
            ]
            title = f"{pair['second']} less {pair['first']}, by {noun}; p is not corrected for the number of rows"
            tables += [Table(title, [noun.capitalize(), "Questions", "First", "Second", *tested], rows)] if rows else []
    return tables


def _shown_pairs(summary: dict[str, Any]) -> list[dict[str, Any]]:
    pairs = summary["pairs"]
    return pairs if len(pairs) <= 3 else [each for each in pairs if each["first"] == pairs[0]["first"]]


def _setting(value: Any) -> str:
    return "" if value is None else ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _points(rate: float | None) -> str:
    return "" if rate is None else f"{100 * rate:.1f}"


def _bound(rate: float) -> str:
    """With the digits that show which side of zero it is on."""
    return f"{100 * rate:+.1f}" if abs(rate) >= 0.0005 else f"{100 * rate:+.1g}" if rate else "0.0"


def _tested(each: dict[str, Any]) -> list[str]:
    interval = "too few images" if each["low"] is None else f"{_bound(each['low'])} to {_bound(each['high'])}"
    return [
        f"{100 * each['difference']:+.1f}",
        interval,
        "<0.001" if each["p_value"] < 0.001 else f"{each['p_value']:.3f}",
    ]


def _numbers(summary: dict[str, Any]) -> Table:
    """All of it as one table of fractions, for a spreadsheet."""
    records = [
        {"row": "group", "name": each["name"], "questions": summary["questions"], "seeds": len(each["runs"])}
        | {
            "accuracy": each["accuracy"]["mean"],
            "std": each["accuracy"]["std"],
            "declined": each["declined"],
            "blind_accuracy": each["blind_accuracy"],
            "caveat": each["caveat"],
        }
        | {f"setting {key}": _setting(value) for key, value in each["settings"].items()}
        for each in summary["groups"]
    ]
    for pair in summary["pairs"]:
        records.append(
            {"row": "pair", "questions": summary["questions"]}
            | {key: value for key, value in pair.items() if key not in _PARTS}
        )
        sides = {"first": pair["first"], "second": pair["second"]}
        records += [
            {"row": noun, "name": name} | sides | each
            for part, noun in _PARTS.items()
            for name, each in pair[part].items()
        ]
    columns = list(dict.fromkeys(key for each in records for key in each))
    return Table("", columns, [[each.get(key) for key in columns] for each in records])


def comparison_text(summary: dict[str, Any], suffix: str) -> str:
    if suffix == ".json":
        return json.dumps(summary, indent=1)
    if suffix == ".csv":
        return csv_table(_numbers(summary))
    return "\n\n".join(map(latex_table if suffix == ".tex" else markdown_table, comparison_tables(summary))) + "\n"


def write_comparison_figure(path: Path, summary: dict[str, Any]) -> None:
    """Each group's accuracy with its seeds, and each pair's difference with its interval."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    groups, pairs = summary["groups"], _shown_pairs(summary)
    differences = {f"{each['second']} less {each['first']}": each for each in pairs}
    if len(pairs) == 1:
        differences |= pairs[0]["by_type"]
    with rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(8, 2 + 0.35 * (len(groups) + len(differences))), layout="constrained")
        upper, lower = figure.subplots(2, height_ratios=[len(groups) + 1, len(differences) + 1])
        for place, each in enumerate(groups):
            values = 100 * np.array(each["accuracy"]["values"])
            upper.plot(values, [place] * len(values), "o", color="C0", alpha=0.5)
            upper.plot(values.mean(), place, "|", color="black", markersize=16)
        for place, each in enumerate(differences.values()):
            lower.plot(100 * each["difference"], place, "o", color="C1")
            if each["low"] is None:
                lower.annotate(
                    "no interval",
                    (100 * each["difference"], place),
                    (0, 6),
                    textcoords="offset points",
                    ha="center",
                    fontsize=7,
                )
            else:
                lower.hlines(place, 100 * each["low"], 100 * each["high"], color="C1")
        lower.axvline(0, color="gray", linewidth=0.8)
        labelled = [
            (
                upper,
                [each["name"] for each in groups],
                f"accuracy on {summary['split']} (%): each seed, and their mean",
            ),
            (lower, list(differences), "difference in points, with its 95% interval"),
        ]
        for panel, names, label in labelled:
            panel.set_yticks(range(len(names)), names)
            panel.set(xlabel=label, ylim=(len(names) - 0.5, -0.5))
        with atomic(path) as scratch:
            figure.savefig(scratch, format=path.suffix.lower()[1:], dpi=200, bbox_inches="tight")
