"""Model files. The content decides the format, since extensions do not."""

from os import PathLike
from pathlib import Path

from overmind.models.errors import InputError
from overmind.models.formats import uai
from overmind.models.formats.bif import read_bif
from overmind.models.formats.text import decoded, decompressed, naming, read_bytes
from overmind.models.network import Network


def load(path: str | PathLike[str]) -> Network:
    """Read a model file, gzipped or not."""
    with naming(path):
        model = parse(read_bytes(Path(path)))
    if model.name in ("", "unknown"):
        model.name = Path(path).name.partition(".")[0]
    return model


def parse(data: bytes) -> Network:
    """Read the content of a model file."""
    text = decoded(decompressed(data))
    if not text.strip():
        raise InputError("It is empty.")
    return uai.read_uai(text) if uai.HEADING.match(text) else read_bif(text)
