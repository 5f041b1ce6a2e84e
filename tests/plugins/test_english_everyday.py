"""The shipped parser on model-written everyday questions. They were written before its wordings."""

import pytest

from nmn_core import load_parser
from nmn_schemas import parse_program
from nmn_schemas.program import canonical

ANSWERABLE = """
What colour is the bus? = QueryAttr[color](Select[bus])
whats the color of the sofa = QueryAttr[color](Select[sofa])
What colour's her scarf? = QueryAttr[color](Fusion(RelateSub[of](Select[she]), Select[scarf]))
What color is the man's tie? = QueryAttr[color](Fusion(RelateSub[of](Select[man]), Select[tie]))
Can you tell me what colour the kayak is? = QueryAttr[color](Select[kayak])
Tell me the color of the wheelbarrow. = QueryAttr[color](Select[wheelbarrow])
color of the car on the left? = QueryAttr[color](FilterPos[left](Select[car]))
What color is the bigger suitcase? = QueryAttr[color](FilterAttr[large](Select[suitcase]))
What colour are the curtains in this room? = QueryAttr[color](Select[curtains])
What color shirt is the boy wearing? = QueryAttr[color](Fusion(RelateObj[wearing](Select[boy]), Select[shirt]))
Which colour is the star = QueryAttr[color](Select[star])
What color is the espresso machine? = QueryAttr[color](Select[espresso machine])
What's the bench made out of? = QueryAttr[material](Select[bench])
What material are the shutters? = QueryAttr[material](Select[shutters])
What shape is the mirror above the sink? = QueryAttr[shape](Fusion(RelateSub[above](Select[sink]), Select[mirror]))
How big is the aquarium? = QueryAttr[size](Select[aquarium])
What's the weather like? = QueryAttr[weather](Scene)
Where was this photo taken? = QueryAttr[place](Scene)
What room is this? = QueryAttr[room](Scene)
What is the toddler doing? = QueryAttr[activity](Select[toddler])
What are they doing? = QueryAttr[activity](Select[they])
How many people are there? = Count(Select[person])
How many dogs can you see? = Count(Select[dog])
how many flamingos are in the photo = Count(Select[flamingo])
How many red apples are in the bowl? = Count(FilterAttr[red](Fusion(RelateSub[in](Select[bowl]), Select[apple])))
How many children are wearing hats? = Count(Fusion(RelateSub[wearing](Select[hats]), Select[child]))
Count the candles. = Count(Select[candle])
What's the number of chairs in the picture? = Count(Select[chair])
How many of the cars are white? = Count(FilterAttr[white](Select[car]))
How many cups aren't empty? = Count(FilterNot[empty](Select[cup]))
How many wheels does the truck have? = Count(Fusion(RelateSub[of](Select[truck]), Select[wheel]))
How many women are sitting? = Count(FilterAttr[sitting](Select[woman]))
How many boats do you count? = Count(Select[boat])
How many slices of pizza are on the plate? = Count(Fusion(RelateSub[on](Select[plate]), Select[slice of pizza]))
Is there a dog? = AnswerLogic(Exist(Select[dog]))
Can you see a lighthouse? = AnswerLogic(Exist(Select[lighthouse]))
Can you see any clouds in the sky? = AnswerLogic(Exist(Fusion(RelateSub[in](Select[sky]), Select[cloud])))
Are there any people in this photo? = AnswerLogic(Exist(Select[person]))
Is anyone wearing sunglasses? = AnswerLogic(Exist(Fusion(RelateSub[wearing](Select[sunglasses]), Select[person])))
Is there anything on the table? = AnswerLogic(Exist(RelateSub[on](Select[table])))
Does this picture contain a hedgehog? = AnswerLogic(Exist(Select[hedgehog]))
Does the photo show a rusty tractor? = AnswerLogic(Exist(FilterAttr[rusty](Select[tractor])))
Is a bicycle visible? = AnswerLogic(Exist(Select[bicycle]))
any cats? = AnswerLogic(Exist(Select[cat]))
Is there an aeroplane in the sky? = AnswerLogic(Exist(Fusion(RelateSub[in](Select[sky]), Select[airplane])))
Is this a giraffe? = AnswerLogic(Exist(Select[giraffe]))
Is there a cat or a dog here? = AnswerLogic(Or(Exist(Select[cat]), Exist(Select[dog])))
Do you see a knife and a fork? = AnswerLogic(And(Exist(Select[knife]), Exist(Select[fork])))
Is there a mug that isn't white? = AnswerLogic(Exist(FilterNot[white](Select[mug])))
There's a bird on the roof, right? = AnswerLogic(Exist(Fusion(RelateSub[on](Select[roof]), Select[bird])))
Is the door open? = AnswerLogic(VerifyAttr[open](Select[door]))
Is the cat grey? = AnswerLogic(VerifyAttr[gray](Select[cat]))
Is the baby asleep? = AnswerLogic(VerifyAttr[asleep](Select[baby]))
Is she smiling? = AnswerLogic(VerifyAttr[smiling](Select[she]))
Isn't the banana ripe? = AnswerLogic(VerifyAttr[ripe](Select[banana]))
Is the star not cyan? = AnswerLogic(Exist(FilterNot[cyan](Select[star])))
Is the lamp turned on? = AnswerLogic(VerifyAttr[on](Select[lamp]))
Does the road look slippery? = AnswerLogic(VerifyAttr[slippery](Select[road]))
Are the walls made of brick? = AnswerLogic(VerifyAttr[brick](Select[walls]))
Is the accordion turquoise? = AnswerLogic(VerifyAttr[turquoise](Select[accordion]))
Is the dog big and fluffy? = x = Select[dog]; AnswerLogic(And(VerifyAttr[big](x), VerifyAttr[fluffy](x)))
Is it raining? = AnswerLogic(VerifyAttr[rainy](Scene))
Was this taken outdoors? = AnswerLogic(VerifyAttr[outdoors](Scene))
Is this a kitchen? = AnswerLogic(VerifyAttr[kitchen](Scene))
Is the tree on the left? = AnswerLogic(VerifyPos[left](Select[tree]))
Is the vase in the centre of the photo? = AnswerLogic(VerifyPos[middle](Select[vase]))
Is the man wearing a helmet? = AnswerLogic(VerifyRelObj[wearing](Select[man], Select[helmet]))
Is he holding a violin? = AnswerLogic(VerifyRelObj[holding](Select[he], Select[violin]))
Is the cat on the sofa? = AnswerLogic(VerifyRelObj[on](Select[cat], Select[sofa]))
Is the cup left of the laptop? = AnswerLogic(VerifyRelObj[to the left of](Select[cup], Select[laptop]))
Does the man have a beard? = AnswerLogic(VerifyRelObj[with](Select[man], Select[beard]))
Is the girl stroking the pony? = AnswerLogic(VerifyRelObj[stroking](Select[girl], Select[pony]))
Is the lady in a red coat? = AnswerLogic(VerifyRelObj[in](Select[lady], FilterAttr[red](Select[coat])))
Are the hat and the scarf the same colour? = AnswerLogic(Same[color](Select[hat], Select[scarf]))
Are all the balloons the same color? = AnswerLogic(SameAll[color](Select[balloon]))
Is the van a different colour from the car? = AnswerLogic(Different[color](Select[van], Select[car]))
What is the woman holding? = QueryName(RelateObj[holding](Select[woman]))
What's he riding? = QueryName(RelateObj[riding](Select[he]))
What's the dog lying on? = QueryName(RelateObj[lying on](Select[dog]))
What are the kids playing with? = QueryName(RelateObj[playing with](Select[kids]))
What is the chef chopping? = QueryName(RelateObj[chopping](Select[chef]))
What's on the plate? = QueryName(RelateSub[on](Select[plate]))
What's next to the toaster? = QueryName(RelateSub[next to](Select[toaster]))
What is that behind the fence? = QueryName(RelateSub[behind](Select[fence]))
What can you see on the windowsill? = QueryName(RelateSub[on](Select[windowsill]))
What's the thing under the desk? = QueryName(RelateSub[under](Select[desk]))
What is in the man's hand? = QueryName(RelateSub[in](Fusion(RelateSub[of](Select[man]), Select[hand])))
What animal is this? = QueryName(Select[animal])
What sort of fruit is in the basket? = QueryName(Fusion(RelateSub[in](Select[basket]), Select[fruit]))
Which instrument is she playing? = QueryName(Fusion(RelateObj[playing](Select[she]), Select[instrument]))
What vehicle can be seen in the picture? = QueryName(Select[vehicle])
Name the animal on the right. = QueryName(FilterPos[right](Select[animal]))
What is this? = QueryName(Select[this])
Who's holding the umbrella? = QueryName(Fusion(RelateSub[holding](Select[umbrella]), Select[person]))
Who is driving the lorry? = QueryName(Fusion(RelateSub[driving](Select[truck]), Select[person]))
Where's the cat? = QueryName(Fusion(RelateObj[on](Select[cat]), Select[place]))
Is this a cat or a dog? = ChooseName[cat, dog](Select[this])
Is the animal a llama or an alpaca? = ChooseName[llama, alpaca](Select[animal])
Is the window open or closed? = ChooseAttr[open, closed](Select[window])
Is the jumper navy or maroon? = ChooseAttr[navy, maroon](Select[jumper])
Is it day or night? = ChooseAttr[day, night](Scene)
Is this indoors or outdoors? = ChooseAttr[indoors, outdoors](Scene)
Is the bike on the left or right? = ChoosePos[left, right](Select[bike])
Which side of the picture is the postbox on? = QueryPos[horizontal](Select[postbox])
Is the fork left or right of the plate? = ChooseRel[to the left of, to the right of](Select[fork], Select[plate])
Is the shelf above or below the clock? = ChooseRel[above, below](Select[shelf], Select[clock])
Which is bigger, the dog or the cat? = Compare[bigger, dog, cat](Select[dog], Select[cat])
Who's taller, the man or the woman? = Compare[taller, man, woman](Select[man], Select[woman])
What do the cup and the plate have in common? = Common(Select[cup], Select[plate])
Please, what colour is the front door? = QueryAttr[color](Select[front door])
"""
UNANSWERABLE = """
Why is the man running?
When was this picture taken?
What does the sign say?
What is written on the shirt?
Can you read the number plate?
What time is it?
What's the woman's name?
How much does the car cost?
How far is the boat from the shore?
How does this machine work?
Who took this photo?
What will happen next?
Should I buy this sofa?
Describe the picture.
Write a poem about the dog.
What is the capital of France?
What year is the car from?
What is 2 + 2?
hello
asdf qwerty
¿De qué color es el perro?
Where can I buy that lamp?
What is the dog thinking about?
"""


@pytest.fixture(scope="module")
def english():
    return load_parser("english")


def test_everyday_questions_get_their_programs_and_few_are_declined(english):
    questions, texts = zip(*(line.split(" = ", 1) for line in ANSWERABLE.strip().splitlines()), strict=True)
    programs = english.parse(questions)
    expected = [canonical(parse_program(text), english.grammar.modules) for text in texts]
    wrong = [question for question, one, other in zip(questions, programs, expected, strict=True) if one != other]
    declined = [each for each, program in zip(questions, programs, strict=True) if english.objection(each, program)]
    assert len(wrong) <= 0.15 * len(questions), wrong
    assert len(declined) <= 0.1 * len(questions), declined


def test_what_the_modules_cannot_do_is_declined(english):
    questions = UNANSWERABLE.strip().splitlines()
    programs = english.parse(questions)
    passed = [each for each, program in zip(questions, programs, strict=True) if not english.objection(each, program)]
    assert len(passed) <= 0.15 * len(questions), passed
