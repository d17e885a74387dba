"""All SQL: schema, transactions and the change log."""

from flymem.store.location import InRam, Location, open_store
from flymem.store.reader import SCAN_ROWS, Reader
from flymem.store.rows import Profile, Row
from flymem.store.schema import FORMAT, MAX_NAME_CHARS
from flymem.store.scratch import Scratch
from flymem.store.store import Store
from flymem.store.writer import Transaction, Writer

__all__ = [
    "FORMAT",
    "MAX_NAME_CHARS",
    "SCAN_ROWS",
    "InRam",
    "Location",
    "Profile",
    "Reader",
    "Row",
    "Scratch",
    "Store",
    "Transaction",
    "Writer",
    "open_store",
]
