"""Which files of a ChatGPT or Claude export hold history. The two lay theirs out alike."""

import re
from pathlib import PurePath

from flymem.errors import DataError
from flymem.importers.source import Files, Glance, Source

# Large exports are split into conversations-000.json and so on, or into zips that are named likewise.
_CONVERSATIONS = re.compile(r"(^|/)conversations(([-_]\d+)?\.json|[-_][^/]*\.zip)$", re.IGNORECASE)
_MEMORIES = re.compile(r"(^|/)memories(\.json|/[^/]+\.json|-\d+\.zip)$", re.IGNORECASE)
_MANIFEST = re.compile(r"manifest.*\.json", re.IGNORECASE)


def passed_over(files: Files) -> set[str]:
    """In an export, all but its conversations and saved memories."""
    for source in files.values():
        listed = parts_listed_in(source)
        if missing := [part for part in listed if not any(PurePath(part).stem in name for name in files)]:
            raise not_downloaded(source, missing)
    if not any(map(_CONVERSATIONS.search, files)):
        return set()
    return {name for name in files if not _CONVERSATIONS.search(name) and not _MEMORIES.search(name)}


def is_part(name: str) -> bool:
    """Whether a zip inside a zip or a folder is one of an export's."""
    return bool(_CONVERSATIONS.search(name) or _MEMORIES.search(name))


def parts_listed_in(source: Source) -> list[str]:
    """The zips of conversations and memories, if this is the manifest that Claude sends in their place."""
    listed = Glance(source).first.get("data_files") if _MANIFEST.fullmatch(source.path.name) else None
    if not isinstance(listed, list):
        return []
    names = [PurePath(str(file.get("filename"))).name for file in listed if isinstance(file, dict)]
    return list(filter(is_part, names))


def not_downloaded(manifest: Source, parts: list[str]) -> DataError:
    return DataError(
        f"{manifest.name} only lists an export's files. Download {', '.join(parts)} from its links into the "
        "same folder. Nothing was imported."
    )
