"""The shipped parser on numbers, negation, rankings, phrases, statements and people's manner. Model-labelled."""

import pytest

from nmn_core import load_parser
from nmn_schemas import format_program, parse_program
from nmn_schemas.program import canonical

READINGS = """
Is the price tag red? = AnswerLogic(VerifyAttr[red](Select[price tag]))
Could this be a kitchen? = AnswerLogic(VerifyAttr[kitchen](Scene))
Is there a no parking sign? = AnswerLogic(Exist(Select[no parking sign]))
What color is Will's shirt? = QueryAttr[color](Fusion(RelateSub[of](Select[person]), Select[shirt]))
What color is this saucer? Thank you. = QueryAttr[color](Select[saucer])
What color is my cup? = QueryAttr[color](Select[cup])
Q3: Is the door open? Please answer yes or no. = AnswerLogic(VerifyAttr[open](Select[door]))
1. waht is on the tabel = QueryName(RelateSub[on](Select[table]))
what is found below the photo = QueryName(RelateSub[below](Select[photo]))
what is kept on the shelf = QueryName(RelateSub[on](Select[shelf]))
what is the largest object = QueryName(Extreme[largest](Select[thing]))
what is on the left side of the grey printer and on the right side of the blue mug = QueryName(Fusion(RelateSub[to the left of](FilterAttr[gray](Select[printer])), RelateSub[to the right of](FilterAttr[blue](Select[mug]))))
What is behind the box that is on the shelf above the desk near the door? = QueryName(RelateSub[behind](Fusion(RelateSub[on](Fusion(RelateSub[above](Fusion(RelateSub[near](Select[door]), Select[desk])), Select[shelf])), Select[box])))
Is the plane in motion? = AnswerLogic(VerifyAttr[in motion](Select[airplane]))
Is the woman looking at the camera? = AnswerLogic(VerifyAttr[looking at the camera](Select[woman]))
Is anyone wearing a helmet? = AnswerLogic(Exist(Fusion(RelateSub[wearing](Select[helmet]), Select[person])))
What sport is this? = QueryAttr[sport](Scene)
Are there at least three cups? = AnswerLogic(AtLeast(Quantity(Select[cup]), Number[3]))
Are there two cats? = AnswerLogic(Equal(Quantity(Select[cat]), Number[2]))
Are there fewer than 37 sheep? = AnswerLogic(LessThan(Quantity(Select[sheep]), Number[37]))
Are there more than fourteen candles on the cake? = AnswerLogic(MoreThan(Quantity(Fusion(RelateSub[on](Select[cake]), Select[candle])), Number[14]))
Is there more than one elephant? = AnswerLogic(MoreThan(Quantity(Select[elephant]), Number[1]))
Are there more cats than dogs? = AnswerLogic(MoreThan(Quantity(Select[cat]), Quantity(Select[dog])))
Are there as many forks as knives? = AnswerLogic(Equal(Quantity(Select[fork]), Quantity(Select[knife])))
Is there another giraffe? = AnswerLogic(AtLeast(Quantity(Select[giraffe]), Number[2]))
Are there no clouds? = AnswerLogic(Not(Exist(Select[cloud])))
Is the man not wearing a hat? = AnswerLogic(Not(VerifyRelObj[wearing](Select[man], Select[hat])))
How many people are without shoes? = Count(Except(Select[person], RelateSub[with](Select[shoes])))
How many cups are not on the table? = Count(Except(Select[cup], RelateSub[on](Select[table])))
Is there an animal other than the dog? = AnswerLogic(Exist(Except(Select[animal], Select[dog])))
Are all the apples red? = x = Select[apple]; AnswerLogic(All(x, FilterAttr[red](x)))
Are both dogs on the bed? = x = Select[dog]; AnswerLogic(All(x, Fusion(RelateSub[on](Select[bed]), x)))
Is everyone smiling? = x = Select[person]; AnswerLogic(All(x, FilterAttr[smiling](x)))
Which animal is the largest? = QueryName(Extreme[largest](Select[animal]))
What color is the biggest umbrella? = QueryAttr[color](Extreme[largest](Select[umbrella]))
What color is the second car from the left? = QueryAttr[color](Nth[2, leftmost](Select[car]))
What is closest to the window? = QueryName(Closest(Select[thing], Select[window]))
Which fruit is farthest from the bowl? = QueryName(Farthest(Select[fruit], Select[bowl]))
What is between the chairs? = x = Select[chair]; QueryName(Between(x, x))
Is the bottle between the cup and the brush? = AnswerLogic(Exist(Fusion(Between(Select[cup], Select[brush]), Select[bottle])))
Is the dog bigger than the cat? = AnswerLogic(Exceeds[larger](Select[dog], Select[cat]))
Which part of the bike is red? = QueryName(FilterAttr[red](PartOf(Select[bike])))
Is the star red, green, or cyan? = x = Select[star]; Pick(Either(Option[red](VerifyAttr[red](x)), Either(Option[green](VerifyAttr[green](x)), Option[cyan](VerifyAttr[cyan](x)))))
Is this a giraffe, a zebra or a horse? = x = Select[this]; Pick(Either(Option[giraffe](Exist(Fusion(x, Select[giraffe]))), Either(Option[zebra](Exist(Fusion(x, Select[zebra]))), Option[horse](Exist(Fusion(x, Select[horse]))))))
Is there the man left of the red car? = AnswerLogic(Exist(Fusion(RelateSub[to the left of](FilterAttr[red](Select[car])), Select[man])))
Is there the leftmost person? = AnswerLogic(Exist(Extreme[leftmost](Select[person])))
Is there the largest potted plant? = AnswerLogic(Exist(Extreme[largest](FilterAttr[potted](Select[plant]))))
Is there red cups? = AnswerLogic(Exist(FilterAttr[red](Select[cup])))
Is there the man without a hat? = AnswerLogic(Exist(Except(Select[man], RelateSub[with](Select[hat]))))
Is it true that two cats on a sofa and no dog? = AnswerLogic(And(Equal(Quantity(Fusion(RelateSub[on](Select[sofa]), Select[cat])), Number[2]), Not(Exist(Select[dog]))))
Is it true that there are more cups than plates? = AnswerLogic(MoreThan(Quantity(Select[cup]), Quantity(Select[plate])))
Is it true that the cup is red? = AnswerLogic(VerifyAttr[red](Select[cup]))
Is it true that a bus, three people and no bicycles? = AnswerLogic(And(Exist(Select[bus]), And(Equal(Quantity(Select[person]), Number[3]), Not(Exist(Select[bicycle])))))
Is it true that the door is open and nobody is sitting? = AnswerLogic(And(VerifyAttr[open](Select[door]), Not(Exist(FilterAttr[sitting](Select[person])))))
"""  # noqa: E501


@pytest.fixture(scope="module")
def english():
    return load_parser("english")


@pytest.mark.parametrize("line", READINGS.strip().splitlines(), ids=lambda line: line.partition(" = ")[0])
def test_a_question_gets_its_program_and_no_objection(english, line):
    question, _, expected = line.partition(" = ")
    program = english.parse([question])[0]
    assert format_program(program) == format_program(canonical(parse_program(expected), english.grammar.modules))
    assert english.objection(question, program) is None
