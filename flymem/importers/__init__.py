"""Reading people's own history into a store: chat exports, tables, notes and dumps."""

from flymem.importers.importing import FORMATS, Import, ImportReport, import_files

__all__ = ["FORMATS", "Import", "ImportReport", "import_files"]
