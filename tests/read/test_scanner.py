"""The compiled scanner of words, beside the same rules as a regular expression."""

import re

import numpy as np
import pytest

from dpfm._tools.read._scanner import CharacterSet, find_words

CHARACTERS = [*"aab112..,, _-é²٣क", "\u093f", "\u0301", "\U0001d400", "\U0010ffff", "\ud800", "\0"]


def by_pattern(text, digits_may_lead, with_scraps):
    letter, later = r"[^\W\d]", "[\\w\u093f\u0301]"
    number = r"(?<!\d)(?<!\d[.,])\d++(?:[.,]\d++)*+"
    words = [f"{letter}{later}++"]
    if digits_may_lead:
        words.append(f"{number}{letter}{later}*")
    if with_scraps:
        words += [number, letter]
    return re.findall("|".join(words), text.replace("_", " "))


@pytest.mark.parametrize("with_scraps", [False, True])
@pytest.mark.parametrize("digits_may_lead", [False, True])
def test_the_words_are_those_of_the_pattern(digits_may_lead, with_scraps):
    rng = np.random.default_rng(0)
    for length in rng.integers(14, size=5000):
        text = "".join(CHARACTERS[at] for at in rng.integers(len(CHARACTERS), size=length))
        found = find_words(text, digits_may_lead, with_scraps)
        assert found == by_pattern(text, digits_may_lead, with_scraps), ascii(text)


def test_a_set_of_characters_is_found_anywhere():
    vowels = CharacterSet(re.compile("[aeiou\U0001d400]"))
    assert all(map(vowels.occurs_in, ["a", "xyza", "\U0001d400x"]))
    assert not any(map(vowels.occurs_in, ["", "xyz", "\U0010ffff"]))
