# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
"""The fields of the text formats for counts, which are numbers or index:number pairs."""

from cpython.conversion cimport PyOS_string_to_double
from libc.math cimport NAN
from libc.stdint cimport int64_t

import numpy as np


cdef inline bint is_space(char character) noexcept:
    return character == b" " or character == b"\t" or character == b"\n"


cdef inline double number(const char* start, const char* stop) noexcept:
    cdef char* at = <char*>start
    cdef int64_t digits = 0
    while at < stop and at < start + 15 and b"0" <= at[0] <= b"9":
        digits = 10 * digits + at[0] - 48
        at += 1
    if at == stop:
        return digits if stop > start else NAN
    try:
        value = PyOS_string_to_double(start, &at, NULL)
    except ValueError:
        return NAN
    return value if at == stop else NAN


def scan(bytes text):
    """Each field's line, start and stop; and its index (-1 without a colon) and number, or NaN."""
    cdef const char* data = text
    cdef Py_ssize_t at = 0, size = 0, line = 0, end = len(text), start, colon
    places, numbers = np.empty((3, end // 2 + 1), np.int64), np.empty((2, end // 2 + 1))
    cdef int64_t[:, ::1] place = places
    cdef double[:, ::1] value = numbers
    while at < end:
        if is_space(data[at]):
            line += data[at] == b"\n"
            at += 1
        elif data[at] == b"#" or data[at] == b"%":
            while at < end and data[at] != b"\n":
                at += 1
        else:
            start, colon = at, at - 1
            while at < end and not is_space(data[at]) and data[at] != b"#":
                colon = at if data[at] == b":" else colon
                at += 1
            place[0, size], place[1, size], place[2, size] = line, start, at
            value[0, size] = number(data + start, data + colon) if colon >= start else -1
            value[1, size] = number(data + colon + 1, data + at)
            size += 1
    return places[:, :size], numbers[:, :size]
