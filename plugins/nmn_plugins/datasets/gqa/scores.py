"""GQA's official scores, over the balanced questions."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from nmn_core.kit import json_entries, percent
from nmn_schemas import NmnError, normal_answer

COMMON_CHOICES = ["color", "material", "shape"]


def official_scores(files: list[Path], choices: Path | None, predictions: Mapping[str, str]) -> dict[str, Any]:
    """A missing prediction raises KeyError. A score is None unless the files give it for every question."""
    right: dict[str, bool] = {}
    balanced: dict[str, dict[str, Any]] = {}
    for path in files:
        for identifier, record in json_entries(path):
            identifier = identifier.strip()
            if record.get("answer") is None:
                raise NmnError(f"{path}, question {identifier!r} has no answer to score against.")
            record["answer"] = normal_answer(record["answer"])
            right[identifier] = predictions[identifier] == record["answer"]
            if record.get("isBalanced", "_all_questions" not in path.name):
                balanced[identifier] = _kept(record)
    breakdowns = {name: _breakdown(balanced, right, name) for name in ("structural", "semantic", "steps", "words")}
    typed = breakdowns["structural"] is not None
    return {
        "questions": len(balanced),
        "accuracy": _mean(right[each] for each in balanced),
        "binary": _mean(right[each] for each, record in balanced.items() if typed and record["structural"] != "query"),
        "open": _mean(right[each] for each, record in balanced.items() if typed and record["structural"] == "query"),
        "consistency": _consistency(balanced, right),
        **_choice_scores(balanced, choices, predictions),
        "distribution": _distribution(balanced, predictions),
        "breakdowns": {name: table for name, table in breakdowns.items() if table},
        "all_questions": len(right) if len(right) > len(balanced) else None,
        "all_accuracy": _mean(right.values()) if len(right) > len(balanced) else None,
    }


def _kept(record: dict[str, Any]) -> dict[str, Any]:
    types, semantic = record.get("types") or {}, record.get("semantic")
    steps = [f"{step['operation']}: {step['argument']}" for step in semantic or ()]
    return {
        "answer": record["answer"],
        "structural": types.get("structural"),
        "semantic": types.get("semantic"),
        "common": "Common" in types.get("detailed", ""),
        "steps": sum(not step.startswith(("exist", "query: name", "choose name")) for step in steps)
        if semantic
        else None,
        "words": len((record.get("question") or "").split()) or None,
        "entailed": record.get("entailed"),
        "groups": record.get("groups"),
    }


def _mean(values: Iterable[float]) -> float | None:
    listed = list(values)
    return sum(listed) / len(listed) if listed else None


def _breakdown(balanced: dict[str, dict[str, Any]], right: dict[str, bool], name: str) -> dict[str, Any] | None:
    groups = defaultdict(list)
    for identifier, record in balanced.items():
        groups[record[name]].append(right[identifier])
    if None in groups:
        return None
    return {str(key): {"accuracy": _mean(groups[key]), "questions": len(groups[key])} for key in sorted(groups)}


def _consistency(balanced: dict[str, dict[str, Any]], right: dict[str, bool]) -> float | None:
    """Entailed questions are mostly unbalanced, so only a file of all questions has them."""
    if any(record["entailed"] is None for record in balanced.values()):
        return None
    entailed = [
        [str(other) for other in record["entailed"] if str(other) != each]
        for each, record in balanced.items()
        if right[each]
    ]
    if any(other not in right for others in entailed for other in others):
        return None
    return _mean(sum(right[other] for other in others) / len(others) for others in entailed if others)


def _choice_scores(
    balanced: dict[str, dict[str, Any]], path: Path | None, predictions: Mapping[str, str]
) -> dict[str, float | None]:
    """GQA publishes choices for train and val alone, and some copies of them lack a list."""
    choices = {identifier: lists for identifier, lists in json_entries(path) if identifier in balanced} if path else {}

    def share_among(name: str) -> float | None:
        lists = {identifier: each.get(name) for identifier, each in choices.items() if isinstance(each, dict)}
        if not any(lists.values()):
            return None
        allowed = {each: COMMON_CHOICES if record["common"] else lists.get(each) for each, record in balanced.items()}
        fits = [predictions[each] in answers for each, answers in allowed.items() if answers is not None]
        return _mean(fits) if len(fits) == len(balanced) else None

    return {"validity": share_among("valid"), "plausibility": share_among("plausible")}


def _distribution(balanced: dict[str, dict[str, Any]], predictions: Mapping[str, str]) -> float | None:
    if any(record["groups"] is None for record in balanced.values()):
        return None
    gold: dict[str, Counter[str]] = defaultdict(Counter)
    predicted: dict[str, Counter[str]] = defaultdict(Counter)
    for identifier, record in balanced.items():
        if (group := record["groups"].get("global")) is not None:
            gold[group][record["answer"]] += 1
            predicted[group][predictions[identifier]] += 1
    weighted = sum(
        counts.total() * sum((predicted[group][answer] - count) ** 2 / count for answer, count in counts.items())
        for group, counts in gold.items()
    )
    return weighted / sum(counts.total() for counts in gold.values()) / 100 if gold else None


def format_scores(scores: dict[str, Any]) -> str:
    """As GQA's own script lays them out."""
    lines = [f"Official scores, over the {scores['questions']:,} balanced questions"]
    for name in ("binary", "open", "accuracy", "consistency", "validity", "plausibility"):
        lines.append(f"{name.title()}: {percent(scores[name], 2)}")
    distribution = scores["distribution"]
    lines.append("Distribution: " + ("n/a" if distribution is None else f"{distribution:.2f} (lower is better)"))
    if scores["all_questions"]:
        overall = percent(scores["all_accuracy"], 2)
        lines.append(f"\nAccuracy over all {scores['all_questions']:,} questions, which is not official: {overall}")
    for name, table in scores["breakdowns"].items():
        lines.append(f"\nAccuracy / {name} {'number' if name in ('steps', 'words') else 'type'}:")
        lines += [
            f"  {key}: {percent(row['accuracy'], 2)} ({row['questions']} questions)" for key, row in table.items()
        ]
    return "\n".join(lines)
