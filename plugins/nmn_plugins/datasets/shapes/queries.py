"""SHAPES' s-expressions, such as `(is green (left_of red))`, as programs."""

import re
from functools import cache

from nmn_schemas import MAX_PROGRAM_CHARACTERS, NmnError, Program, ProgramBuilder

_TOKEN = re.compile(r"[()]|[^()\s]+")


@cache
def query_program(query: str) -> Program:
    if len(query) > MAX_PROGRAM_CHARACTERS:
        raise NmnError(f"a query may have {MAX_PROGRAM_CHARACTERS:,} characters, not {len(query):,}")
    builder = ProgramBuilder()
    open_lists: list[tuple[str, list[int]]] = []  # each with its first word, and the steps of its operands
    tokens = iter(_TOKEN.findall(query.lower()))
    for token in tokens:
        if token == "(":
            open_lists.append((next(tokens, ")"), []))
        elif not open_lists:
            break
        elif token != ")":
            open_lists[-1][1].append(builder.add("Select", [token]))
        else:
            word, operands = open_lists.pop()
            if not open_lists and word == "is" and len(operands) == 2 and next(tokens, None) is None:
                both = builder.add("Fusion", inputs=operands)
                builder.add("AnswerLogic", inputs=[builder.add("Exist", inputs=[both])])
                return builder.finish()[0]
            if not open_lists or len(operands) != 1 or word in ("(", ")", "is"):
                break
            open_lists[-1][1].append(builder.add("RelateSub", [word.replace("_", " ")], operands))
    raise NmnError(f"{query[:80]!r} is not a query. Write it like (is green (left_of red))")
