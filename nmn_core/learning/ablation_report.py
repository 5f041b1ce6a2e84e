"""An ablation's results, as JSON, Markdown and learning curves."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np

from nmn_core.files import atomic, write_text
from nmn_core.run_folder import RunFolder


def summarise(tables: Mapping[str, Mapping[str, list[Path]]], published: Mapping[str, float]) -> dict[str, Any]:
    summary: dict[str, Any] = {"tables": {}}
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
                    "accuracy": _spread([report["accuracy"] for report in reports]),
                    "attention_accuracy": _spread([report["attention_accuracy"] for report in reports]),
                    "boolean_accuracy": _spread([_family_accuracy(report, "boolean") for report in reports]),
                    "modules": {
                        module: _spread([report["modules"][module]["accuracy"] for report in reports])
                        for module in reports[0]["modules"] or ()
                    },
                    "published": published.get(name),
                    "curves": [[epoch["heldout_accuracy"] for epoch in epochs] for epochs in metrics],
                    "runs": list(map(str, paths)),
                }
            )
    return summary


def _family_accuracy(report: dict[str, Any], family: str) -> float | None:
    modules = [each for each in (report["modules"] or {}).values() if each["family"] == family]
    return fmean([each["accuracy"] for each in modules], [each["calls"] for each in modules]) if modules else None


def _spread(values: Sequence[Any]) -> dict[str, Any] | None:
    if None in values:
        return None
    return {"mean": fmean(values), "std": stdev(values) if len(values) > 1 else None, "values": list(values)}


def markdown(summary: dict[str, Any], modules: bool = True) -> str:
    lines = [
        f"Percentages on {summary['split']} ({summary['questions']:,} questions): mean ± standard deviation over "
        f"{summary['seeds']} seed(s). The blind baseline is {summary['blind_accuracy']:.1%}."
        + (f" SEEN DATA: {summary['seen']}." if summary["seen"] else "")
    ]
    for title, rows in summary["tables"].items():
        scores = ("accuracy", "attention_accuracy", "boolean_accuracy")
        cells = [
            [
                row["name"],
                row["encoder"],
                *(_cell(row[score]) for score in scores),
                f"{100 * row['published']:.1f}" if row["published"] else "",
            ]
            for row in rows
        ]
        lines += _table(
            title, ["Row", "Encoder", "Accuracy", "Attention steps", "Boolean steps", "Paper, on GQA"], cells
        )
    for title, rows in summary["tables"].items() if modules else ():
        scored = [row for row in rows if row["modules"]]
        names = dict.fromkeys(name for row in scored for name in row["modules"])
        cells = [[name, *(_cell(row["modules"].get(name)) for row in scored)] for name in names]
        lines += _table(f"{title}, by module", ["Module", *(row["name"] for row in scored)], cells)
    return "\n".join(lines) + "\n"


def _table(title: str, columns: list[str], rows: list[list[Any]]) -> list[str]:
    return [
        "",
        f"## {title}",
        "",
        *(f"| {' | '.join(map(str, row))} |" for row in [columns, ["---"] * len(columns), *rows]),
    ]


def _cell(spread: dict[str, Any] | None) -> str:
    if spread is None:
        return ""
    return f"{100 * spread['mean']:.1f}" + ("" if spread["std"] is None else f" ± {100 * spread['std']:.1f}")


def write_report(folder: Path, summary: dict[str, Any]) -> None:
    from matplotlib.figure import Figure

    write_text(folder / "results.json", json.dumps(summary, indent=1))
    write_text(folder / "results.md", markdown(summary))
    figure = Figure(figsize=(5.5 * len(summary["tables"]), 4.2), layout="constrained")
    panels = figure.subplots(1, len(summary["tables"]), squeeze=False)[0]
    for panel, (title, rows) in zip(panels, summary["tables"].items(), strict=True):
        for row in rows:
            curves = 100 * np.array(row["curves"])
            epochs = np.arange(curves.shape[1]) + 1
            (line,) = panel.plot(epochs, curves.mean(axis=0), marker=".", label=row["name"])
            panel.fill_between(
                epochs, curves.min(axis=0), curves.max(axis=0), color=line.get_color(), alpha=0.15, linewidth=0
            )
        panel.set(title=title, xlabel="epoch", ylabel="held-out accuracy (%), with the seeds' range")
        panel.legend(fontsize="small", ncols=2, loc="center right")
    with atomic(folder / "curves.png") as scratch:
        figure.savefig(scratch, format="png", dpi=100)
