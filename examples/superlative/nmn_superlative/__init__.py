from nmn_core import hookimpl
from nmn_schemas import ModuleSpec, Slot

nmn_interface = 1
MEASURES = {"largest": lambda x: x.area**0.5, "smallest": lambda x: -(x.area**0.5), "leftmost": lambda x: -x.centre[0]}
MARGIN = 0.05  # of the image's side; a smaller lead is too close to call


def superlative(scene, objects, word):
    scores = {each: MEASURES[word](each) for each in objects if word in MEASURES}
    leaders = frozenset(each for each in scores if scores[each] > max(scores.values()) - MARGIN)
    return leaders if len(leaders) == 1 < len(objects) else None


@hookimpl
def nmn_register(register):
    word = Slot(name="word", domain="word", values=tuple(MEASURES))
    signature = {"slots": [word], "inputs": ["attention"], "output": "attention"}
    wording = {"summary": "The one of several objects that beats the others.", "phrase": "{word} {0}"}
    bodies = {"symbolic": superlative, "neural": "nmn_superlative.neural:Superlative"}
    register(ModuleSpec(name="Superlative", **signature, **wording, **bodies))
