from nmn_core import hookimpl
from nmn_schemas import LossSpec

nmn_interface = 1


@hookimpl
def nmn_register(register):
    register(LossSpec(name="entropy", term="nmn_training_ideas.entropy_term:Entropy"))
