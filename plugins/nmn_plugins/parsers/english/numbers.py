"""Numbers as people write them in words."""

_UNITS = "zero one two three four five six seven eight nine"
_TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_RANKS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_RANKS_IN_DIGITS = "1st 2nd 3rd 4th 5th 6th 7th 8th 9th 10th 11th 12th"


def _numbers() -> dict[str, int]:
    numbers = {word: value for value, word in enumerate(f"{_UNITS} {_TEENS}".split())}
    for tens, word in enumerate(_TENS.split(), 2):
        numbers[word] = 10 * tens
        numbers |= {f"{word} {unit}": 10 * tens + numbers[unit] for unit in _UNITS.split()[1:]}
    for ranks in (_RANKS, _RANKS_IN_DIGITS):
        numbers |= {word: rank for rank, word in enumerate(ranks.split(), 1)}
    return numbers | {"dozen": 12, "hundred": 100}


NUMBERS = _numbers()


def in_digits(words: str) -> str | None:
    """As programs write "twenty-five", "dozen" or "third"."""
    number = NUMBERS.get(words.replace("-", " "))
    return None if number is None else str(number)
