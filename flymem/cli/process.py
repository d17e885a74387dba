"""How the command lives with the process around it: signals, standard streams and the CPU quota."""

import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from flymem import notices
from flymem.threads import cpu_quota

_STOPS = [signal.SIGTERM] if sys.platform == "win32" else [signal.SIGTERM, signal.SIGHUP]


def prepare() -> None:
    notices.in_pipes_too = True
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Memories can hold what the locale cannot.
    # With standard error closed, `print` would put notes among the results.
    sys.stderr = sys.stderr or Path(os.devnull).open("w")  # noqa: SIM115
    if (quota := cpu_quota()) and quota < (os.cpu_count() or 1):
        os.environ.setdefault("OMP_NUM_THREADS", str(quota))  # For torch and BLAS.


def drop_unwritable_output() -> None:
    """Python would try to write it again as it exits, and print that failure too."""
    try:
        print(end="", flush=True)
    except OSError:
        with suppress(OSError):
            sys.stdout.close()


@contextmanager
def cleaning_up_when_stopped() -> Iterator[None]:
    """SIGTERM and SIGHUP unwind as Ctrl-C does, which removes half-written files, and then take effect.

    Not for code that waits on a pipe: Python can miss a signal until the wait is over.
    """
    received: list[int] = []

    def unwind(number: int, _frame: object) -> None:
        if not received:  # A closing terminal sends two, and the second must not cut the clean-up short.
            received.append(number)
            sys.exit(128 + number)

    fatal = [number for number in _STOPS if signal.getsignal(number) == signal.SIG_DFL]  # Not under nohup.
    for number in fatal:
        signal.signal(number, unwind)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
