"""All SQL: schema, transactions and the change log."""

from flymem.store.changelog import random_version
from flymem.store.location import InRam, Location, as_path, open_store
from flymem.store.reader import SCAN_ROWS, Reader
from flymem.store.rows import Profile, Row, Span, State, decoding, metadata_of, sources_of, weight_of
from flymem.store.schema import FORMAT, MAX_NAME_CHARS
from flymem.store.scratch import Scratch, Spool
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
    "Span",
    "Spool",
    "State",
    "Store",
    "Transaction",
    "Writer",
    "as_path",
    "decoding",
    "metadata_of",
    "open_store",
    "random_version",
    "sources_of",
    "weight_of",
]
