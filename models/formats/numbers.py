"""A cursor over a file that is nothing but numbers, read in one call."""

import re
from itertools import islice

import numpy as np

from overmind.models.errors import InputError
from overmind.models.formats.text import line_at
from overmind.models.graph import Floats, Ints

_WORD = re.compile(r"\S+")
_NOT_A_NUMBER = re.compile(r"(?<!\S)(?![-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?(?!\S))\S+", re.ASCII)


class Numbers:
    def __init__(self, text: str, start: int = 0) -> None:
        self._text, self._start = text, start
        self.place = 0
        try:
            self.values: Floats = np.fromstring(text[start:].strip(), sep=" ")
        except ValueError:
            word = _NOT_A_NUMBER.search(text, start)
            where = f"line {line_at(text, word.start())}: {word[0][:40]!r} is" if word else "Something in it is"
            raise InputError(f"{where} not a number.") from None

    def count(self, what: str, low: int, high: int) -> int:
        if self.place >= len(self.values):
            raise self.error(f"the file ends before {what}")
        value = float(self.values[self.place])
        if not (low <= value <= high and value.is_integer()):
            raise self.error(f"{what} must be a whole number from {low:,} to {high:,}, not {value:g}")
        self.place += 1
        return int(value)

    def counts(self, length: int, what: str, low: int, high: int) -> Ints:
        values = self.values[self.place : self.place + length]
        if len(values) < length or not ((values >= low) & (values <= high) & (values == np.floor(values))).all():
            for _ in range(length):
                self.count(what, low, high)
        self.place += length
        return values.astype(np.int64)

    def error(self, complaint: str, place: int | None = None) -> InputError:
        word = next(
            islice(_WORD.finditer(self._text, self._start), self.place if place is None else place, None),
            None,
        )
        return InputError(
            f"line {line_at(self._text, word.start() if word else len(self._text.rstrip()))}: {complaint}."
        )
