import math

from nmn_core import ForcingSchedule, hookimpl
from nmn_schemas import ForcingSpec, Settings

nmn_interface = 1


class Midpoints(Settings):
    usual: float = 0.25
    modules: dict[str, float] = {"RelateSub": 0.5, "RelateObj": 0.5}


class InverseSigmoid(ForcingSchedule):
    def probability(self, epoch, progress, module):
        midpoint = self.settings.modules.get(module.name, self.settings.usual)
        return 1 / (1 + math.exp(15 * (progress - midpoint)))


@hookimpl
def nmn_register(register):
    register(ForcingSpec(name="inverse-sigmoid", schedule=InverseSigmoid, settings=Midpoints))
