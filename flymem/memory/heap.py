"""Gives freed memory back to the operating system."""

import ctypes
import platform


def release_freed_memory() -> None:
    """glibc keeps the room that growing arrays leave behind, which is a third of a large index again."""
    if platform.system() == "Linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
