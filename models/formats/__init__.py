"""Model files. The content decides the format, since extensions do not."""

import re
from os import PathLike
from pathlib import Path

from overmind.models.errors import InputError
from overmind.models.formats import bif, bkb, ergo, hugin, netica, uai
from overmind.models.formats.text import decoded, decompressed, naming, read_bytes
from overmind.models.model import Model

_PICKLES = (b"\x04\x22\x4d\x18", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
_FIRST_WORD = re.compile(r"(?:\s++|//[^\r\n]*+|%[^\r\n]*+|/\*.*?\*/)*+([A-Za-z]++|.)", re.DOTALL)
_HUGIN_WORDS = ("net", "node", "discrete", "continuous", "potential", "class", "decision", "utility")
_FORMATS = "BIF, XMLBIF, Hugin NET, GeNIe XDSL, Netica DNE, UAI, Ergo, BKB and OVERMIND's JSON"


def load(path: str | PathLike[str]) -> Model:
    """Read a model file, gzipped or not."""
    with naming(path):
        model = parse(read_bytes(Path(path)))
    if model.name in ("", "unknown"):
        model.name = Path(path).name.partition(".")[0]
    return model


def parse(data: bytes) -> Model:
    """Read the content of a model file."""
    data = decompressed(data)
    if data.startswith(_PICKLES):
        raise InputError(
            "It is a Python pickle, and loading one can run any code. "
            "Open it in the program that saved it, and save it again as text or JSON."
        )
    text = decoded(data)
    start = _FIRST_WORD.match(text)
    if start is None:
        raise InputError("It is empty.")
    word = start[1].lower()
    if word == "<":
        from overmind.models.formats.markup import read_xml

        return read_xml(text)
    if word == "{":
        from overmind.models.formats.native import read_json

        return read_json(text)
    for words, reader in (
        (("network", "variable", "probability"), bif.read_bif),
        (("bayes", "markov"), uai.read_uai),
        (_HUGIN_WORDS, hugin.read_net),
        (("bnet",), netica.read_dne),
        (("components",), bkb.read_bkb),
        (tuple("0123456789"), ergo.read_ergo),
    ):
        if word in words:
            return reader(text)
    raise InputError(
        f"It begins with {start[1][:40]!r}, as no known format does. The formats are {_FORMATS}. "
        "Save a binary file, such as Netica's .neta or Hugin's .hkb, as one of those."
    )
