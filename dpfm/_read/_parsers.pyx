# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
"""Parsers of whole lines of the text formats for counts. The caller streams a file through them."""

from libc.math cimport floor
from libc.stdint cimport int64_t
from libc.string cimport memchr
from cpython.conversion cimport PyOS_string_to_double

import numpy as np

from dpfm._core import MAX_TOTAL

cdef int64_t LARGEST = MAX_TOTAL


class LineError(ValueError):
    """Its arguments are the line, counted from 0 within the text, and the fault."""


cdef struct Cursor:
    const char* at
    const char* end  # of the line
    int64_t line


cdef inline bint is_space(char character) noexcept:
    return character == b" " or character == b"\t" or character == b"\r"


cdef inline bint has_more(Cursor* cursor) noexcept:
    """Moves to the next field, if one comes before the line's end or a comment."""
    while cursor.at < cursor.end and is_space(cursor.at[0]):
        cursor.at += 1
    return cursor.at < cursor.end and cursor.at[0] != b"#" and cursor.at[0] != b"%"


cdef inline bint at_field_end(Cursor* cursor) noexcept:
    return cursor.at == cursor.end or is_space(cursor.at[0]) or cursor.at[0] == b"#"


cdef str take_field(Cursor* cursor, const char* start):
    cursor.at = start
    while not at_field_end(cursor):
        cursor.at += 1
    return start[: cursor.at - start].decode("utf-8", "replace")


cdef int fail(Cursor* cursor, const char* start, str fault) except -1:
    raise LineError(cursor.line, f"{take_field(cursor, start)[:40]!r} {fault}.")


cdef inline int64_t take_digits(Cursor* cursor) noexcept:
    """-1 if there are none. A number past LARGEST comes back as some number past it."""
    cdef const char* start = cursor.at
    cdef int64_t value = 0
    while cursor.at < cursor.end and b"0" <= cursor.at[0] <= b"9":
        if value <= LARGEST:
            value = 10 * value + (cursor.at[0] - 48)
        cursor.at += 1
    return value if cursor.at > start else -1


cdef inline int64_t take_count(Cursor* cursor, const char* field) except -1:
    cdef const char* start = cursor.at
    cdef int64_t value = take_digits(cursor)
    if 0 <= value <= LARGEST and at_field_end(cursor):
        return value
    return take_decimal_count(cursor, start, field)


cdef int64_t take_decimal_count(Cursor* cursor, const char* start, const char* field) except -1:
    cdef char* stop = NULL
    cdef double value = 0
    cursor.at = start
    if at_field_end(cursor):
        fail(cursor, field, "lacks its count; the file may be truncated")
    try:
        value = PyOS_string_to_double(start, &stop, NULL)
    except ValueError:
        fail(cursor, field, "is not a count")
    cursor.at = stop
    if not at_field_end(cursor) or value != value:
        fail(cursor, field, "is not a count")
    if value < 0:
        fail(cursor, field, "is negative, but counts cannot be")
    if value > LARGEST:
        fail(cursor, field, f"is past the limit of {LARGEST:.0e}")
    if value != floor(value):
        fail(cursor, field, "is not a whole number. Use raw counts, not tf-idf or normalised values")
    return <int64_t>value


cdef inline int64_t take_index(Cursor* cursor, int64_t size, str what) except -1:
    if not has_more(cursor):
        raise LineError(cursor.line, f"the {what} is missing; the file may be truncated.")
    cdef const char* start = cursor.at
    cdef int64_t value = take_digits(cursor)
    if value < 0 or not at_field_end(cursor):
        fail(cursor, start, f"is not the number of a {what}")
    if not 1 <= value <= size:
        fail(cursor, start, f"is outside the header's {what}s, 1 to {size:,}")
    return value - 1


cdef inline bint next_line(Cursor* cursor, const char* end) noexcept:
    cursor.at = cursor.end + 1
    if cursor.at >= end:
        return False
    cursor.end = <const char*>memchr(cursor.at, 10, end - cursor.at)
    cursor.line += 1
    return True


cdef Cursor before(bytes text) except *:
    """The text starts with a line feed of its own, and ends with its last line's."""
    if not text.startswith(b"\n") or not text.endswith(b"\n"):
        raise ValueError("the text must start and end with a line feed")
    return Cursor(<const char*>text, <const char*>text, -1)


def parse_triples(bytes text, int64_t n_rows, int64_t n_columns):
    """Lines of "row column count", numbered from 1, as three arrays numbered from 0."""
    cdef Cursor cursor = before(text)
    cdef const char* end = cursor.at + len(text)
    table = np.empty((3, text.count(b"\n")), np.int64)
    cdef int64_t[:, ::1] out = table
    cdef Py_ssize_t size = 0
    while next_line(&cursor, end):
        if not has_more(&cursor):
            continue
        out[0, size] = take_index(&cursor, n_rows, "row")
        out[1, size] = take_index(&cursor, n_columns, "column")
        if not has_more(&cursor):
            raise LineError(cursor.line, "the count is missing; the file may be truncated.")
        out[2, size] = take_count(&cursor, cursor.at)
        if has_more(&cursor):
            fail(&cursor, cursor.at, "follows the row, the column and the count")
        size += 1
    return table[0, :size], table[1, :size], table[2, :size]


def parse_pairs(bytes text, bint states_length, int64_t last_index, str limit):
    """Lines of "head index:count ...". Returns rows, indices, counts, and each row's head.

    The head is the number of pairs if ``states_length`` (LDA-C), and else a label (svmlight).
    ``limit`` says where ``last_index`` comes from.
    """
    cdef Cursor cursor = before(text)
    cdef const char* end = cursor.at + len(text)
    cdef const char* start
    table = np.empty((3, text.count(b":")), np.int64)
    cdef int64_t[:, ::1] out = table
    cdef Py_ssize_t size = 0, first, row = 0
    cdef int64_t index
    heads = []
    while next_line(&cursor, end):
        if not has_more(&cursor):
            continue
        start, first = cursor.at, size
        head = take_field(&cursor, start)
        if ":" in head:
            head, cursor.at = "", start
        while has_more(&cursor):
            start = cursor.at
            index = take_digits(&cursor)
            if index < 0 and take_field(&cursor, start).startswith("qid:") and not states_length:
                continue
            if index < 0 or cursor.at == cursor.end or cursor.at[0] != b":":
                fail(&cursor, start, "is not index:count; the file may be truncated")
            if index > last_index:
                fail(&cursor, start, f"has an index past {limit}")
            cursor.at += 1
            out[2, size] = take_count(&cursor, start)
            out[0, size], out[1, size] = row, index
            size += 1
        if states_length and head != str(size - first):
            raise LineError(
                cursor.line,
                f"it starts with {head[:40]!r}, but has {size - first} pairs; the file may be "
                "truncated.",
            )
        heads.append(head)
        row += 1
    return table[0, :size], table[1, :size], table[2, :size], heads
