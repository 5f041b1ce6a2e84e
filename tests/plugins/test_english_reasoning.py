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
Are there >2 cars? = AnswerLogic(MoreThan(Quantity(Select[car]), Number[2]))
Are there 5+ cars? = AnswerLogic(AtLeast(Quantity(Select[car]), Number[5]))
Is it true that the tie is neither red nor blue? = AnswerLogic(And(Exist(FilterNot[blue](Select[tie])), Exist(FilterNot[red](Select[tie]))))
Is it true that half a dozen zebras? = AnswerLogic(Equal(Quantity(Select[zebra]), Number[6]))
Is the middle zebra the smallest? = AnswerLogic(Exist(Fusion(Extreme[smallest](Select[zebra]), FilterPos[middle](Select[zebra]))))
Is there every zebra except the leftmost one? = AnswerLogic(Exist(Except(Select[zebra], Extreme[leftmost](Select[zebra]))))
Is there the taller man? = AnswerLogic(Exist(Extreme[tallest](Select[man])))
Is there where is the smallest zebra? = AnswerLogic(Exist(Extreme[smallest](Select[zebra])))
Is it true that the tie is red or yellow? = AnswerLogic(Or(VerifyAttr[red](Select[tie]), VerifyAttr[yellow](Select[tie])))
Is it true that a lion, a tiger or a zebra? = AnswerLogic(Or(Exist(Select[lion]), Or(Exist(Select[tiger]), Exist(Select[zebra]))))
Is there everything but the bed? = AnswerLogic(Exist(Except(Select[thing], Select[bed])))
Is it true that the boy is not wearing a hat or shorts? = AnswerLogic(And(Not(VerifyRelObj[wearing](Select[boy], Select[hat])), Not(VerifyRelObj[wearing](Select[boy], Select[shorts]))))
Is it true that the man on the right is the tallest? = AnswerLogic(Exist(Fusion(Extreme[tallest](Select[man]), FilterPos[right](Select[man]))))
Which is biggest, the bed, the chair or the table? = x1 = Select[table]; x2 = Select[bed]; x3 = Select[chair]; x4 = Extreme[largest](Union(x1, Union(x2, x3))); Pick(Either(Either(Option[bed](Exist(Fusion(x4, x2))), Option[chair](Exist(Fusion(x4, x3)))), Option[table](Exist(Fusion(x4, x1)))))
Is it true that >= 2 zebras? = AnswerLogic(AtLeast(Quantity(Select[zebra]), Number[2]))
Is it true that 2+ zebras? = AnswerLogic(AtLeast(Quantity(Select[zebra]), Number[2]))
Is it true that the chair is less tall than the bed? = AnswerLogic(Exceeds[shorter](Select[chair], Select[bed]))
Is there the least tall zebra? = AnswerLogic(Exist(Extreme[shortest](Select[zebra])))
Is it true that the man is wearing a tie and a hat? = AnswerLogic(And(VerifyRelObj[wearing](Select[man], Select[hat]), VerifyRelObj[wearing](Select[man], Select[tie])))
Is it true that the man is wearing a tie but no hat? = AnswerLogic(And(Not(VerifyRelObj[wearing](Select[man], Select[hat])), VerifyRelObj[wearing](Select[man], Select[tie])))
Is it true that the man is wearing neither a hat nor shorts? = AnswerLogic(And(Not(VerifyRelObj[wearing](Select[man], Select[hat])), Not(VerifyRelObj[wearing](Select[man], Select[shorts]))))
Are there thre zebras? = AnswerLogic(Equal(Quantity(Select[zebra]), Number[3]))
Is the tie nto yellow? = AnswerLogic(Exist(FilterNot[yellow](Select[tie])))
Is there a coot? = AnswerLogic(Exist(Select[coot]))
Is it true that a couple of zebras? = AnswerLogic(AtLeast(Quantity(Select[zebra]), Number[2]))
Is it true that the leftmost zebra is the largest? = AnswerLogic(Exist(Fusion(Extreme[largest](Select[zebra]), Extreme[leftmost](Select[zebra]))))
Is it true that the zebras are not all the same color? = AnswerLogic(DifferentAll[color](Select[zebra]))
Is it true that there isn't a lion or a zebra? = AnswerLogic(Not(Or(Exist(Select[lion]), Exist(Select[zebra]))))
Is it true that 2 to 4 zebras? = x1 = Quantity(Select[zebra]); AnswerLogic(And(AtLeast(x1, Number[2]), AtMost(x1, Number[4])))
Is there locate all ties? = AnswerLogic(Exist(Select[ties]))
Is there a lion? If not, say "none". = AnswerLogic(Exist(Select[lion]))
Is it true that neither a lion nor a zebra? = AnswerLogic(Not(Or(Exist(Select[lion]), Exist(Select[zebra]))))
Is there neither a lion nor a zebra? = AnswerLogic(Not(Or(Exist(Select[lion]), Exist(Select[zebra]))))
Is there anything but zebras? = AnswerLogic(Exist(Except(Select[thing], Select[zebras])))
Which is the smallest: the bed, the chair or the window? = x1 = Select[window]; x2 = Select[bed]; x3 = Select[chair]; x4 = Extreme[smallest](Union(x1, Union(x2, x3))); Pick(Either(Either(Option[bed](Exist(Fusion(x4, x2))), Option[chair](Exist(Fusion(x4, x3)))), Option[window](Exist(Fusion(x4, x1)))))
What color is the largest object, red, green or blue? = x1 = Extreme[largest](Select[thing]); Pick(Either(Option[red](VerifyAttr[red](x1)), Either(Option[green](VerifyAttr[green](x1)), Option[blue](VerifyAttr[blue](x1)))))
Is it true that the boy is holding a glove and grass? = AnswerLogic(And(VerifyRelObj[holding](Select[boy], Select[glove]), VerifyRelObj[holding](Select[boy], Select[grass])))
Is it true that the cup is on the table and no dog? = AnswerLogic(And(Not(Exist(Select[dog])), VerifyRelObj[on](Select[cup], Select[table])))
Is it true that two dozen eggs? = AnswerLogic(Equal(Quantity(Select[egg]), Number[24]))
Is there the hats and the shoes? = AnswerLogic(Exist(Union(Select[hats], Select[shoe])))
Is there find a pizza or a glass? = AnswerLogic(Exist(Union(Select[glass], Select[pizza])))
Is there a cup and a hat? = AnswerLogic(And(Exist(Select[cup]), Exist(Select[hat])))
Is no one sitting? = AnswerLogic(Not(Exist(FilterAttr[sitting](Select[person]))))
Is the tie neither red nor blue? = AnswerLogic(And(Exist(FilterNot[blue](Select[tie])), Exist(FilterNot[red](Select[tie]))))
Are there fuor cats? = AnswerLogic(Equal(Quantity(Select[cat]), Number[4]))
Is thre a dog? = AnswerLogic(Exist(Select[dog]))
Are there two or three cats? = x1 = Quantity(Select[cat]); AnswerLogic(Or(Equal(x1, Number[2]), Equal(x1, Number[3])))
Where is the dog laying? = QueryName(Fusion(RelateObj[lying on](Select[dog]), Select[place]))
"""  # noqa: E501
# The network misreads these, and each has a part of the reason that it is declined for.
MISREAD = """
Is there the two leftmost zebras? = picks one object
Is the chair to the left of, to the right of, or behind the bed? = lost the "or"
Which zebra is bigger, the left or the right one? = not a side
Is there the last zebra? = "last"
Is it true that a zebra and a lion or a tree? = lost the "or"
Is it true that all five men are sitting? = leaves out "five"
Is there the three largest zebras? = picks one object
Is it true that the chair is as big as the bed? = "as big as"
Is it true that all but one of the men are wearing hats? = a share
Is it a dog, a cat or neither? = about "person"
Is it teal, mauve, taupe, ochre, puce or orange? = two things as one
Are most of the men sitting? = a share
Which zebra is smaller, the left or the right one? = not a side
Is it true that the boy has a glove and a hat? = only one of its objects
Is it true that the boy doesn't wear a hat or shorts? = how far
Is it true that the man is the tallest? = whichever object
Is it true that a man is wearing a tie and a hat? = only one of its objects
Is it true that every cup is red or blue? = how far
Is the cup the closest to the door? = about "person"
"""


@pytest.fixture(scope="module")
def english():
    return load_parser("english")


@pytest.mark.parametrize("line", READINGS.strip().splitlines(), ids=lambda line: line.partition(" = ")[0])
def test_a_question_gets_its_program_and_no_objection(english, line):
    question, _, expected = line.partition(" = ")
    program = english.parse([question])[0]
    assert format_program(program) == format_program(canonical(parse_program(expected), english.grammar.modules))
    assert english.objection(question, program) is None


@pytest.mark.parametrize("line", MISREAD.strip().splitlines(), ids=lambda line: line.partition(" = ")[0])
def test_a_misread_question_is_declined(english, line):
    question, _, reason = line.partition(" = ")
    assert reason in english.objection(question, english.parse([question])[0])


@pytest.mark.parametrize(
    ("question", "program", "reason"),
    [
        ("Are there cars?", "Exist(FilterAttr[sitting](Select[car]))", '"sitting"'),
        ("Is there a man, taller or not?", "Exist(FilterAttr[taller](Select[man]))", '"taller"'),
        (
            "Is the cup more red than the hat?",
            "MoreThan(Quantity(FilterAttr[red](Select[cup])), Quantity(Select[hat]))",
            '"more red than"',
        ),
    ],
)
def test_a_program_that_strays_from_its_question_is_declined(english, question, program, reason):
    assert reason in english.decline(question, parse_program(f"AnswerLogic({program})"))
