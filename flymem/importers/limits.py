"""What an import refuses, so that no file can cost far more memory or time than its length."""

from flymem.errors import LimitError

# Of a line, a row or a message. The longest memory fits with its metadata, and with every quote doubled.
MAX_LINE_CHARS = 2**22
# Of a heading, a conversation's title or a column's name, which every memory under it repeats.
MAX_TITLE_CHARS = 10_000
MAX_ZIP_RATIO = 500
SMALL_ZIP_BYTES = 2**24  # Up to this much unpacked, the ratio does not matter.


def check_length(chars: int, limit: int, what: str) -> None:
    if chars > limit:
        raise LimitError(f"{what} is longer than {limit:,} characters")
