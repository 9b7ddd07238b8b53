"""From a file to its text, within limits."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import charset_normalizer

from overmind.models.errors import InputError

MAX_FILE_BYTES = 256 * 2**20
"""Before and after decompression."""


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Start any input error from the block with the name of what was being read."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return _within_limit(file.read(MAX_FILE_BYTES + 1))
    except OSError as error:
        raise InputError(f"{error.strerror}.") from None


def decompressed(data: bytes) -> bytes:
    if not data.startswith(b"\x1f\x8b"):
        return _within_limit(data)
    try:
        return _within_limit(gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_FILE_BYTES + 1))
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"The gzip data is damaged: {error}.") from None


def decoded(data: bytes) -> str:
    match = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if match is None:
        raise InputError("It is not text in UTF-8, UTF-16 or Windows-1252.")
    return str(match)


def line_at(text: str, offset: int) -> int:
    return 1 + (text.count("\n", 0, offset) or text.count("\r", 0, offset))


def _within_limit(data: bytes) -> bytes:
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"It is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB.")
    return data
