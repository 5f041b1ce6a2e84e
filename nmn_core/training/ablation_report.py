"""An ablation's results, as JSON, Markdown and learning curves."""

import json
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from nmn_core.base.console import say
from nmn_core.base.files import atomic, write_text
from nmn_core.base.hardware import Hardware
from nmn_core.runs.behaviour import load_checked_weights
from nmn_core.runs.folders import RunFolder
from nmn_core.runs.frozen_run import FrozenRun
from nmn_core.scores.comparison import Comparison, Outcome, spread
from nmn_core.scores.comparison_report import comparison_tables, comparison_text, write_comparison_figure
from nmn_core.scores.tables import Table, markdown_table, mean_and_spread
from nmn_schemas import NmnError


def summarise(
    tables: Mapping[str, Mapping[str, list[Path]]], published: Mapping[str, float], hardware: Hardware
) -> dict[str, Any]:
    summary: dict[str, Any] = {"tables": {}, "comparison": _compared(tables, hardware)}
    for title, rows in tables.items():
        summary["tables"][title] = []
        for name, paths in rows.items():
            folders = list(map(RunFolder, paths))
            reports = [folder.read_report() for folder in folders]
            metrics = [folder.read_metrics() for folder in folders]
            summary |= {key: reports[0][key] for key in ("split", "questions", "blind_accuracy", "seen")}
            summary["seeds"] = len(paths)
            summary["tables"][title].append(
                {
                    "name": name,
                    "encoder": folders[0].read_record().config.encoder,
                    "accuracy": spread([report["accuracy"] for report in reports]),
                    "attention_accuracy": spread([report["attention_accuracy"] for report in reports]),
                    "boolean_accuracy": spread([_family_accuracy(report, "boolean") for report in reports]),
                    "modules": {
                        module: spread([report["modules"].get(module, {}).get("accuracy") for report in reports])
                        for module in reports[0]["modules"] or ()
                    },
                    "published": published.get(name),
                    "curves": [[epoch["heldout_accuracy"] for epoch in epochs] for epochs in metrics],
                    "runs": list(map(str, paths)),
                }
            )
    return summary


def _compared(tables: Mapping[str, Mapping[str, list[Path]]], hardware: Hardware) -> dict[str, Any] | None:
    """None where the rows are scored on different questions, as when they vary the data."""
    names = {
        str(path): name for rows in reversed(list(tables.values())) for name, paths in rows.items() for path in paths
    }
    outcomes = []
    for path in dict.fromkeys(path for rows in tables.values() for paths in rows.values() for path in paths):
        run = FrozenRun.open(path, hardware)
        load_checked_weights(run, run.folder.weights)
        outcomes.append(Outcome.of(str(path), run, run.data(), None))
    try:
        return Comparison(outcomes, names=names).summary
    except NmnError:
        say("The rows are scored on different questions, so their differences are not tested.")
        return None


def _family_accuracy(report: dict[str, Any], family: str) -> float | None:
    modules = [each for each in (report["modules"] or {}).values() if each["family"] == family]
    return fmean([each["accuracy"] for each in modules], [each["calls"] for each in modules]) if modules else None


def ablation_text(summary: dict[str, Any], modules: bool = True) -> str:
    lines = [
        f"Percentages on {summary['split']} ({summary['questions']:,} questions): mean ± standard deviation over "
        f"{summary['seeds']} seed(s). The blind baseline is {summary['blind_accuracy']:.1%}."
        + (f" SEEN DATA: {summary['seen']}." if summary["seen"] and not summary["comparison"] else "")
        + ("" if summary["comparison"] else " Those figures are the last row's: the rows have different questions.")
    ]
    for group in summary["comparison"]["groups"] if summary["comparison"] else ():
        declined = (
            f"{group['declined']:.1%} of the questions are declined, and count as wrong" if group["declined"] else None
        )
        lines += [f"{group['name']}: {note}." for note in (group["caveat"], declined) if note]
    for title, rows in summary["tables"].items():
        scores = ("accuracy", "attention_accuracy", "boolean_accuracy")
        cells = [
            [
                row["name"],
                row["encoder"] or "",
                *(mean_and_spread(row[score]) for score in scores),
                f"{100 * row['published']:.1f}" if row["published"] else "",
            ]
            for row in rows
        ]
        columns = ["Row", "Encoder", "Accuracy", "Attention steps", "Boolean steps", "Paper, on GQA"]
        shown = len(columns) - (not any(row["published"] for row in rows))
        lines += ["", markdown_table(Table(title, columns[:shown], [row[:shown] for row in cells]))]
    for title, rows in summary["tables"].items() if modules else ():
        scored = [row for row in rows if row["modules"]]
        names = dict.fromkeys(name for row in scored for name in row["modules"])
        cells = [[name, *(mean_and_spread(row["modules"].get(name)) for row in scored)] for name in names]
        if cells:
            lines += [
                "",
                markdown_table(Table(f"{title}, by module", ["Module", *(row["name"] for row in scored)], cells)),
            ]
    compared = comparison_tables(summary["comparison"], breakdowns=False) if summary["comparison"] else []
    for table in compared[1:]:
        lines += ["", markdown_table(table)]
    return "\n".join(lines) + "\n"


def write_report(folder: Path, summary: dict[str, Any]) -> None:
    from matplotlib.figure import Figure

    write_text(folder / "results.json", json.dumps(summary, indent=1))
    write_text(folder / "results.md", ablation_text(summary))
    if summary["comparison"]:
        for suffix in (".md", ".csv", ".tex"):
            write_text(folder / f"comparison{suffix}", comparison_text(summary["comparison"], suffix))
        write_comparison_figure(folder / "comparison.png", summary["comparison"])
    figure = Figure(figsize=(5.5 * len(summary["tables"]), 4.2), layout="constrained")
    panels = figure.subplots(1, len(summary["tables"]), squeeze=False)[0]
    for panel, (title, rows) in zip(panels, summary["tables"].items(), strict=True):
        for row in rows:
            shortest = min(map(len, row["curves"]))  # A callback may have stopped some seeds early.
            curves = 100 * np.array([each[:shortest] for each in row["curves"]])
            epochs = np.arange(curves.shape[1]) + 1
            (line,) = panel.plot(epochs, curves.mean(axis=0), marker=".", label=row["name"].replace("$", r"\$"))
            panel.fill_between(
                epochs, curves.min(axis=0), curves.max(axis=0), color=line.get_color(), alpha=0.15, linewidth=0
            )
        panel.set(title=title, xlabel="epoch", ylabel="held-out accuracy (%), with the seeds' range")
        panel.legend(fontsize="small", ncols=2, loc="center right")
    with atomic(folder / "curves.png") as scratch:
        figure.savefig(scratch, format="png", dpi=100)
