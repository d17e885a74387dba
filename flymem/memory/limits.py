"""Input past any of these is refused with a `LimitError`."""

from flymem import store

MAX_TEXT_CHARS = 1_000_000
MAX_QUERY_CHARS = 100_000
MAX_NAME_CHARS = store.MAX_NAME_CHARS  # of an id, a namespace, a speaker or a session
MAX_METADATA_BYTES = 1_000_000
MAX_DEPTH = 32  # of metadata, and of a filter
MAX_CONDITIONS = 1_000  # in one `where`
MAX_SOURCES = 10_000
MAX_K = 10_000
