"""Reading people's own history into a store: chat exports, transcripts, tables, notes and dumps.

Each source has a file, which says whether a file or a JSON record is its own. Every reader keeps one rule: a
record's text is yielded whole, or counted with `Reading.skip`, or the reader raises and names the cause.
"""

from flymem.importers.formats import FORMATS
from flymem.importers.importing import Import, ImportReport, import_files

__all__ = ["FORMATS", "Import", "ImportReport", "import_files"]
