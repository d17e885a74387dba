import re
import subprocess
import sys
import zlib
from functools import cache
from pathlib import Path

import numpy as np

from flymem import Memory
from flymem.index.layer import TERMS

ROOT = Path(__file__).parents[2]


@cache
def _direction(word, dim, salt):
    return np.random.default_rng([salt, zlib.crc32(word.encode())]).standard_normal(dim)


def embed_words(texts, dim=64, salt=0):
    """A fast embedder for tests of storage: texts that share words are near each other."""
    words = (re.findall(r"\w+", text.lower()) or [""] for text in texts)
    return np.array([sum(_direction(word, dim, salt) for word in text) for text in words])


def other_embedder(texts):
    return embed_words(texts, salt=1)


def opened(*location, **options):
    return Memory(*location, **{"embedder": embed_words, **options})


def ids(records):
    return [record.id for record in records]


def stored_bytes(path):
    return b"".join(file.read_bytes() for file in sorted(Path(path).parent.iterdir()))


def start_python(script, *arguments):
    prelude = "import sys\nfrom tests.memory.helpers import *\n"
    command = [sys.executable, "-c", prelude + script, *map(str, arguments)]
    return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)


def stored_segments(memory):
    """Every segment in the store, read as a new process would."""
    engine = memory._shared
    names = [name for (name,) in engine.store.database.query("SELECT DISTINCT namespace FROM segments")]
    return [
        engine.indexes.builder_for(reader).stored(reader, span)
        for reader in map(engine.store.reader, sorted(names))
        for span in reader.spans()
    ]


def stored_terms(memory):
    return {
        term
        for segment in stored_segments(memory)
        for term in segment.layers["search"].column(TERMS).tolist()
    }
