"""Scores a run on the test questions that use Superlative: python score.py RUN"""

import json
import sys

from nmn_core import load_run

run = load_run(sys.argv[1])
answers = dict(run.predict("test"))
asked = [each for each in run.data().examples("test") if any(step.module == "Superlative" for step in each.program)]
print(
    json.dumps(
        {"questions": len(asked), "accuracy": sum(answers[each.id] == each.answer for each in asked) / len(asked)}
    )
)
