# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
"""Finding the words of a text, several times as fast as a regular expression does."""

cimport cython
from cpython.unicode cimport PyUnicode_Substring

import sys
import unicodedata


cdef enum:  # the kinds of characters; all from MARK on may continue a word
    UNKNOWN, OTHER, MARK, DIGIT, LETTER


@cython.final
cdef class CharacterKinds:
    """What a function says of each character. It is asked only once for each."""

    cdef object classify
    cdef unsigned char[::1] known

    def __init__(self, classify):
        self.classify = classify
        self.known = bytearray(sys.maxunicode + 1)

    cdef inline int of(self, Py_UCS4 character) except -1:
        if self.known[<int>character] == UNKNOWN:
            self.known[<int>character] = self.classify(character)
        return self.known[<int>character]


@cython.final
cdef class CharacterSet:
    """The characters that a pattern matches."""

    cdef CharacterKinds kinds

    def __init__(self, pattern):
        self.kinds = CharacterKinds(lambda character: LETTER if pattern.match(character) else OTHER)

    def occurs_in(self, str text):
        cdef Py_UCS4 character
        for character in text:
            if self.kinds.of(character) == LETTER:
                return True
        return False


def _kind_of(str character):
    if character.isdecimal():
        return DIGIT
    if character.isalnum():
        return LETTER
    # Without marks, Hindi would be cut at every vowel sign.
    if ord(character) < 0xFFFF and unicodedata.category(character)[0] == "M":
        return MARK
    return OTHER


cdef CharacterKinds KINDS = CharacterKinds(_kind_of)


cdef inline int kind_at(str text, Py_ssize_t place) except -1:
    return KINDS.of(text[place]) if 0 <= place < len(text) else OTHER


cdef inline Py_ssize_t end_of_word(str text, Py_ssize_t place) except -1:
    while kind_at(text, place) >= MARK:
        place += 1
    return place


cdef Py_ssize_t end_of_number(str text, Py_ssize_t place) except -1:
    """A number may have single points and commas between its digits."""
    while True:
        if kind_at(text, place) == DIGIT:
            place += 1
        elif kind_at(text, place + 1) == DIGIT and text[place] in ".,":
            place += 1
        else:
            return place


cdef bint is_within_number(str text, Py_ssize_t place) except -1:
    """Whether a digit continues a number that a word ended with, as 5 does in "v2.5"."""
    return kind_at(text, place - 2) == DIGIT and text[place - 1] in ".,"


def find_words(str text, bint digits_may_lead, bint with_scraps):
    """The words of a text: each a letter, and then at least one more letter, digit or mark.

    With ``digits_may_lead``, a number and a letter begin a word too. With ``with_scraps``, numbers
    and lone letters count as words.
    """
    cdef list words = []
    cdef Py_ssize_t start = 0, stop
    cdef int kind
    cdef bint is_word
    while start < len(text):
        kind, stop, is_word = kind_at(text, start), start + 1, False
        if kind == LETTER:
            stop = end_of_word(text, stop)
            is_word = stop > start + 1 or with_scraps
        elif kind == DIGIT:
            stop = end_of_number(text, stop)
            if not is_within_number(text, start):
                is_word = with_scraps
                if digits_may_lead and kind_at(text, stop) == LETTER:
                    stop, is_word = end_of_word(text, stop), True
        if is_word:
            words.append(PyUnicode_Substring(text, start, stop))
        start = stop
    return words
