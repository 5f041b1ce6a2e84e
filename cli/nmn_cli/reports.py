"""Scores, for people."""

from typing import Any

from nmn_core import kit
from nmn_core.kit import percent, print_table

DECLINED_SHOWN = 10


def print_evaluation(report: dict[str, Any]) -> None:
    swapped = ", each with another question's image" if report["swapped_images"] else ""
    if report.get("parser"):
        print(f"With programs from the parser {report['parser']}")
    print(f"{report['split']}: {report['questions']:,} questions{swapped}")
    print(f"  accuracy {percent(report['accuracy'])}, blind baseline {percent(report['blind_accuracy'])}")
    if report["attention_accuracy"] is not None:
        print(f"  attention lands on a true object in {percent(report['attention_accuracy'])} of steps")
    print_caveats(report)
    if declined := report.get("declined"):
        print(kit.declined_note(declined, "count as wrong", DECLINED_SHOWN))


def print_caveats(report: dict[str, Any]) -> None:
    for caveat in kit.caveats(report):
        print(f"  {caveat}")


def print_modules(report: dict[str, Any]) -> None:
    blame, modules = report["blame"] or {}, report["modules"]
    if not modules:
        return
    rows = [(name, each["family"], f"{each['calls']:,}", percent(each["accuracy"])) for name, each in modules.items()]
    rows += [(name, "", "", "") for name in blame if name not in modules]
    print()
    print_table(
        ["module", "family", "calls judged", "right", "wrong answers blamed on it"],
        [(*row, blame.get(row[0], 0) if blame else "n/a") for row in rows],
    )
