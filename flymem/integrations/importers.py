"""The other documented address of `flymem.importers`."""

from flymem.importers import Import, ImportReport, import_files

__all__ = ["Import", "ImportReport", "import_files"]
