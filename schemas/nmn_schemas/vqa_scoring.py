"""VQA's accuracy, as visualqa.org/evaluation.html defines it, with the word lists of its evaluation script."""

import re
from collections.abc import Sequence
from functools import lru_cache

ENOUGH_VOTES = 3
_MARKS = ';/[]"{}()=+\\_-><@`,?!'  # Apostrophes and colons stay, for "girl's" and "2:50".
_PERIOD = re.compile(r"\.(?!\d)")
_THOUSANDS = re.compile(r"\d,\d")
_ARTICLES = ("a", "an", "the")
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten"
_DIGITS = {"none": "0"} | {word: str(number) for number, word in enumerate(_NUMBER_WORDS.split())}
_STEMS_BY_ENDING = {
    "n't": "ai are ca could did do does had has have is might must need ought sha should was were wo would",
    "n't've": "could had might should would",
    "'ve": "could might must not should they we what where who would you",
    "'d": "he how it somebody someone something there they where who you",
    "'d've": "he it she somebody someone something there they we who y'all you",
    "'ll": "how it somebody someone something they what who why y'all you",
    "'s": "he how somebody someone that there what when where who why",
    "'re": "there they what why you",
    "": "ma'am o'clock 'ow's'at 'twas y'all",
}
# Each contraction, by each way to leave one apostrophe out of it.
_CONTRACTIONS = {
    word[: mark.start()] + word[mark.end() :]: word
    for ending, stems in _STEMS_BY_ENDING.items()
    for word in (stem + ending for stem in stems.split())
    for mark in re.finditer("'", word)
}


def vqa_accuracy(answers: Sequence[str], prediction: str) -> float:
    """min(votes / 3, 1), averaged over the ways to leave one labeller out.

    Under four labellers that could never reach 1, so it is then the share who agree, as it is for four.
    """
    votes = list(map(normal_vqa_answer, answers)).count(normal_vqa_answer(prediction))
    if len(answers) <= ENOUGH_VOTES:
        return votes / len(answers)
    without_supporter = votes * min(votes - 1, ENOUGH_VOTES)
    without_other = (len(answers) - votes) * min(votes, ENOUGH_VOTES)
    return (without_supporter + without_other) / (ENOUGH_VOTES * len(answers))


@lru_cache(maxsize=1 << 16)
def normal_vqa_answer(answer: str) -> str:
    words = _unpunctuated(" ".join(answer.lower().split())).split()
    return " ".join(_DIGITS.get(word) or _CONTRACTIONS.get(word, word) for word in words if word not in _ARTICLES)


def _unpunctuated(text: str) -> str:
    """A mark parts words, unless it stands beside a space somewhere or the text has a number such as 1,000."""
    has_thousands = _THOUSANDS.search(text)
    replacements = {
        ord(mark): "" if has_thousands or f"{mark} " in text or f" {mark}" in text else " " for mark in _MARKS
    }
    return _PERIOD.sub("", text.translate(replacements))
