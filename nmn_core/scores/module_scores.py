"""How often each module's own output agrees with the teacher."""

from typing import Any

import numpy as np

from nmn_core.base.registry import registry
from nmn_core.network.batch import Batch
from nmn_core.network.model import Result
from nmn_core.runs.frozen_run import FrozenRun
from nmn_core.teaching.guide import Guide
from nmn_schemas import ValueTypeSpec


class ModuleScores:
    def __init__(self, run: FrozenRun, guide: Guide) -> None:
        self.run, self.guide = run, guide
        self.counts = np.zeros((2, len(guide.questions.modules)))  # right, judged

    def observe(self, batch: Batch, result: Result) -> None:
        """The targets are fetched after the model has answered, so they cannot reach it."""
        trace, targets = result.trace, self.guide(batch).targets
        if trace is None or targets is None:
            return
        modules = self.guide.questions.steps(batch.rows).modules[trace.schedule.order]
        for name, steps in trace.schedule.by_type.items():
            places = steps.cpu()
            right, judged = trace.types[name].score(trace.values(name).cpu(), targets[places])
            for row, flags in enumerate((right & judged, judged)):
                self.counts[row] += np.bincount(modules[places.numpy()], flags.numpy(), self.counts.shape[1])

    def summary(self) -> dict[str, Any]:
        right, judged = np.sum(self.run.hardware.gather(self.counts), axis=0)
        names, specs = self.guide.questions.modules, self.run.model.blueprint.modules
        attends = np.array([registry().get(ValueTypeSpec, specs[name].output).holds_objects for name in names])
        modules = {
            name: {"family": specs[name].family, "calls": int(judged[at]), "accuracy": float(right[at] / judged[at])}
            for at, name in sorted(
                enumerate(names), key=lambda pair: (not attends[pair[0]], specs[pair[1]].family, pair[1])
            )
            if judged[at]
        }
        total = judged[attends].sum()
        return {"attention_accuracy": float(right[attends].sum() / total) if total else None, "modules": modules}
