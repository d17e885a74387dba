"""Every error that flymem raises on purpose is a `FlymemError`."""


class FlymemError(Exception):
    """Its message names the cause, and the command line prints it without a traceback."""


class InputError(FlymemError, ValueError):
    """An argument that cannot be used. Nothing was changed."""


class LimitError(InputError):
    """Input past a stated limit of size or nesting."""


class ExpiredError(InputError):
    """A new memory whose time to expire has passed."""


class DataError(InputError):
    """A file that is missing, truncated or not in the format expected."""


class NothingKeptError(DataError):
    """An import that found records, and left out every one."""


class NotFoundError(FlymemError, LookupError):
    """No memory has that id, or no store is at that location."""


class MissingExtraError(FlymemError, ImportError):
    """The feature needs an optional package."""


class ModelError(FlymemError):
    """An embedder, reranker or language model could not be loaded, or failed."""


class StoreError(FlymemError):
    """The database could not be read or written."""


class DamageError(StoreError):
    """The store holds bytes that flymem cannot have written."""

    def __str__(self) -> str:
        return f"The store is damaged ({self.args[0]}). Restore a backup, or try SQLite's `.recover`."


class MismatchError(StoreError):
    """The store has another embedder, code or format, or is not flymem's. It was left untouched."""


class ErasureError(StoreError):
    """Forgotten text is out of reach of every call, but a reader keeps it on disk for now."""


class ConflictError(FlymemError):
    """The memory was revised after it was read. Nothing was changed."""
