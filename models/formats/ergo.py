"""Ergo, as the UAI competitions used it. Its tables are used as written, like UAI's."""

import re

import numpy as np

from overmind.models.errors import InputError
from overmind.models.formats.numbers import Numbers
from overmind.models.formats.text import without_comments
from overmind.models.formats.uai import numbered, read_sizes, read_tables
from overmind.models.graph import MAX_ARITY, starts_of
from overmind.models.network import Network

_NUMBERS = re.compile(r"(?:\s*+[-+.0-9][-+.0-9eE]*+(?!\S))*+")


def read_ergo(text: str) -> Network:
    text = without_comments(text)
    numeric = _NUMBERS.match(text)
    numbers = Numbers(numeric[0] if numeric else "")
    sizes = read_sizes(numbers)
    arities, scope = [], []
    for child in range(len(sizes)):
        count = numbers.count("a number of parents", 0, MAX_ARITY - 1)
        scope += [*(numbers.count("a parent", 0, len(sizes) - 1) for _ in range(count)), child]
        arities.append(count + 1)
    graph = read_tables(numbers, sizes, starts_of(arities), np.array(scope, np.int64))
    rest = text.split(maxsplit=numbers.place)[numbers.place :]
    words = rest[0].split() if rest else []
    variables, states = numbered(sizes)
    if len(words) == len(sizes) + sizes.sum():
        starts = (len(sizes) + starts_of(sizes)).tolist()
        states = [tuple(words[first : first + size]) for first, size in zip(starts, sizes.tolist(), strict=False)]
    elif len(words) not in (0, len(sizes)):
        raise InputError(
            f"After its tables it has {len(words)} words, but needs {len(sizes)} names and then {sizes.sum()} labels."
        )
    return Network(words[: len(sizes)] or variables, states, graph)
