"""From a question's text, and nothing else, to its program."""

import re

from nmn_schemas import NmnError, parse_program

THING = r"(?:(?P<color>\w+) )?(?P<name>shape|circle|rectangle|triangle)"
TEMPLATES = {
    rf"is there a {THING}(?: in the image)?": "AnswerLogic(Exist({}))",
    rf"does the image contain a {THING}": "AnswerLogic(Exist({}))",
    rf"is a {THING} present": "AnswerLogic(Exist({}))",
    rf"is there not a {THING}(?: in the image)?": "AnswerLogic(Negate(Exist({})))",
    rf"does the image not contain a {THING}": "AnswerLogic(Negate(Exist({})))",
    rf"is no {THING} present": "AnswerLogic(Negate(Exist({})))",
    rf"what (?:color is|is the color of) the {THING}": "QueryAttr[color]({})",
    rf"what is the {THING}": "QueryName({})",
    rf"what {THING} (?:is present|is in the image|does the image contain)": "QueryName({})",
}


def program_for(question):
    for template, program in TEMPLATES.items():
        if found := re.fullmatch(template, question.rstrip("?")):
            thing = f"Select[{found['name']}]"
            return parse_program(program.format(f"FilterAttr[{found['color']}]({thing})" if found["color"] else thing))
    raise NmnError(f"{question!r} fits none of easy-VQA's templates")
