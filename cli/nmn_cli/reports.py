"""Scores, for people."""

from typing import Any

from nmn_cli.output import percent, print_table


def print_evaluation(report: dict[str, Any], details: bool = True) -> None:
    official = report["official"]
    scope = " (all, balanced or not)" if official and official.get("all_questions") else ""
    swapped = ", each with another question's image" * report["swapped_images"]
    print(f"{report['split']}: {report['questions']:,} questions{scope}{swapped}")
    print(f"  accuracy {percent(report['accuracy'])}, blind baseline {percent(report['blind_accuracy'])}")
    if report["attention_accuracy"] is not None:
        print(f"  attention lands on a true object in {percent(report['attention_accuracy'])} of steps")
    if report["seen"]:
        print(f"  SEEN DATA: {report['seen']}, so this is not a fair test")
    if details and report["modules"]:
        blame, modules = report["blame"] or {}, report["modules"]
        rows = [
            (name, each["family"], f"{each['calls']:,}", percent(each["accuracy"])) for name, each in modules.items()
        ]
        rows += [(name, "", "0", "n/a") for name in blame if name not in modules]
        print()
        print_table(
            ["module", "family", "calls judged", "right", "wrong answers blamed on it"],
            [(*row, blame.get(row[0], 0) if blame else "n/a") for row in rows],
        )
    if details and official:
        print()
        print_scores(official)


def print_scores(scores: dict[str, Any]) -> None:
    if "breakdowns" not in scores:
        print(f"Accuracy: {percent(scores['accuracy'], 2)} of {scores['questions']:,} questions")
        return
    print(f"Official scores, over the {scores['questions']:,} balanced questions")
    for name in ("binary", "open", "accuracy", "consistency", "validity", "plausibility"):
        print(f"{name.title()}: {percent(scores[name], 2)}")
    distribution = scores["distribution"]
    print("Distribution: " + ("n/a" if distribution is None else f"{distribution:.2f} (lower is better)"))
    if scores["all_questions"]:
        overall = percent(scores["all_accuracy"], 2)
        print(f"\nAccuracy over all {scores['all_questions']:,} questions, which is not official: {overall}")
    for name, table in scores["breakdowns"].items():
        print(f"\nAccuracy / {name} {'number' if name in ('steps', 'words') else 'type'}:")
        for key, row in table.items():
            print(f"  {key}: {percent(row['accuracy'], 2)} ({row['questions']} questions)")
