"""Long-term memory for LLM agents in a few dozen bytes per memory."""

from typing import TYPE_CHECKING

from flymem.lazy import lazy_exports

if TYPE_CHECKING:
    from flymem.codes import FlyHash, SimHash
    from flymem.embedders import load_embedder
    from flymem.errors import FlymemError
    from flymem.importers import import_files
    from flymem.memory import Memory
    from flymem.retrievers import Retriever, load_retriever, make_retriever
    from flymem.upkeep import dream, learn, reflect

__all__ = [
    "FlyHash",
    "FlymemError",
    "Memory",
    "Retriever",
    "SimHash",
    "dream",
    "import_files",
    "learn",
    "load_embedder",
    "load_retriever",
    "make_retriever",
    "reflect",
]

__getattr__ = lazy_exports(
    {
        "flymem.codes": ["FlyHash", "SimHash"],
        "flymem.embedders": ["load_embedder"],
        "flymem.errors": ["FlymemError"],
        "flymem.importers": ["import_files"],
        "flymem.memory": ["Memory"],
        "flymem.retrievers": ["Retriever", "load_retriever", "make_retriever"],
        "flymem.upkeep": ["dream", "learn", "reflect"],
    }
)
