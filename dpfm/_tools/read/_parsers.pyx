# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
"""The fields of the text formats for counts, which are numbers or index:number pairs."""

from cpython.conversion cimport PyOS_string_to_double
from libc.math cimport NAN
from libc.stdint cimport int64_t

import numpy as np


cdef inline bint is_space(char character) noexcept:
    return character == b" " or character == b"\t" or character == b"\n"


cdef inline double number(const char* start, const char* stop) noexcept:
    """The number that these characters spell, or NaN."""
    cdef char* cursor = <char*>start
    cdef int64_t whole = 0
    # The usual field, at speed: a double holds every whole number of up to 15 digits exactly.
    while cursor < stop and cursor < start + 15 and b"0" <= cursor[0] <= b"9":
        whole = 10 * whole + cursor[0] - ord("0")
        cursor += 1
    if cursor == stop:
        return whole if stop > start else NAN
    try:
        value = PyOS_string_to_double(start, &cursor, NULL)
    except ValueError:
        return NAN
    return value if cursor == stop else NAN


def scan(bytes text):
    """Split a text into fields, passing over comments.

    Returns two arrays with a column for each field. The rows of the first are its line, its start
    and its stop. Those of the second are its index (-1 without a colon) and its number; either is
    NaN if it cannot be parsed.
    """
    cdef const char* data = text
    cdef Py_ssize_t cursor = 0, n_fields = 0, line = 0, end = len(text), start, colon
    most_fields = end // 2 + 1
    places = np.empty((3, most_fields), np.int64)
    numbers = np.empty((2, most_fields))
    cdef int64_t[:, ::1] place = places
    cdef double[:, ::1] value = numbers
    while cursor < end:
        if is_space(data[cursor]):
            if data[cursor] == b"\n":
                line += 1
            cursor += 1
        elif data[cursor] == b"#" or data[cursor] == b"%":
            while cursor < end and data[cursor] != b"\n":
                cursor += 1
        else:
            start = cursor
            colon = start - 1  # without a colon, the number is the whole field
            while cursor < end and not is_space(data[cursor]) and data[cursor] != b"#":
                if data[cursor] == b":":
                    colon = cursor
                cursor += 1
            place[0, n_fields] = line
            place[1, n_fields] = start
            place[2, n_fields] = cursor
            value[0, n_fields] = number(data + start, data + colon) if colon >= start else -1
            value[1, n_fields] = number(data + colon + 1, data + cursor)
            n_fields += 1
    return places[:, :n_fields], numbers[:, :n_fields]
