"""The breakdown that VQA's evaluation reports."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

from nmn_core.kit import percent
from nmn_plugins.datasets.vqa.records import Annotated
from nmn_schemas import vqa_accuracy


def official_scores(questions: Iterable[Annotated], predictions: Mapping[str, str]) -> dict[str, Any]:
    earned = []
    by_answer: defaultdict[str, list[float]] = defaultdict(list)
    by_question: defaultdict[str, list[float]] = defaultdict(list)
    for example, answer_type, question_type in questions:
        accuracy = vqa_accuracy(example.answers, predictions[example.id])
        earned.append(accuracy)
        by_answer[str(answer_type)].append(accuracy)
        by_question[str(question_type)].append(accuracy)
    return _summary(earned) | {"breakdowns": {"answer": _breakdown(by_answer), "question": _breakdown(by_question)}}


def format_scores(scores: dict[str, Any]) -> str:
    lines = [f"VQA accuracy: {_worded(scores)}"]
    for kind, breakdown in scores["breakdowns"].items():
        lines.append(f"\nBy {kind} type:")
        lines += [f"  {name}: {_worded(summary)}" for name, summary in breakdown.items()]
    return "\n".join(lines)


def _breakdown(groups: Mapping[str, list[float]]) -> dict[str, Any]:
    return {name: _summary(groups[name]) for name in sorted(groups)}


def _summary(earned: list[float]) -> dict[str, Any]:
    return {"accuracy": fmean(earned), "questions": len(earned)}


def _worded(summary: dict[str, Any]) -> str:
    return f"{percent(summary['accuracy'], 2)} of {summary['questions']:,} questions"
