"""Real text and real embeddings for the benchmarks: the distinct sentences of public data sets."""

import re
from collections.abc import Iterator
from hashlib import blake2b
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.quality.sets import files_of
from flymem.arrays import Floats
from flymem.embedders import DEFAULT_MODEL, load_embedder
from flymem.embedders.cache import cache_folder
from flymem.evaluation.datasets import Conversation, load_dataset

_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+|\n+")


def sentences(data: str | Path, count: int) -> list[str]:
    """From a LongMemEval file, a JSON Lines file of stores, or a folder with LifeBench and RealMem too.

    Those of 30 to 160 characters come first, and then those of 15 to 400. The three sets have 795,000 such,
    after which come pairs of short sentences that follow each other.
    """
    found = list(islice(_distinct_sentences(Path(data)), count))
    if len(found) < count:
        raise SystemExit(f"{data} holds {len(found):,} distinct sentences, and {count:,} are needed")
    return found


def questions(data: Path) -> list[str]:
    """The distinct questions of the sets in the file's folder, or in the folder itself."""
    stores = _conversations(data if data.is_dir() else data.parent)
    return sorted({question.text for store in stores for question in store.questions})


def embedded(data: str | Path, count: int, model: str = DEFAULT_MODEL) -> tuple[list[str], Floats]:
    """The sentences, and their vectors mapped from a file in the cache."""
    texts = sentences(data, count)
    digest = blake2b("\n".join([model, *texts]).encode(), digest_size=8).hexdigest()
    path = cache_folder() / f"corpus-{digest}.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(draft := path.with_suffix(".part.npy"), load_embedder(model)(texts))
        draft.rename(path)
    return texts, np.asarray(np.load(path, mmap_mode="r"))


def _distinct_sentences(data: Path) -> Iterator[str]:
    seen = set()
    for at_once, shortest, longest in ((1, 30, 160), (1, 15, 400), (2, 30, 160)):
        for turn in (turn for conversation in _conversations(data) for turn in conversation.turns):
            parts = [part.strip() for part in _SENTENCE_BREAK.split(turn.content)]
            for sentence in (" ".join(parts[at : at + at_once]) for at in range(len(parts))):
                if shortest <= len(sentence) <= longest and sentence not in seen:
                    seen.add(sentence)
                    yield sentence


def _conversations(data: Path) -> Iterator[Conversation]:
    if data.is_file() and ".jsonl" in data.suffixes:
        yield from load_dataset(data)
        return
    for file in files_of("longmemeval", data) if data.is_dir() else [data]:
        yield from load_dataset("longmemeval", file, all_turns=True)
    for name in ("lifebench", "realmem") if data.is_dir() else ():
        for file in files_of(name, data):
            yield from load_dataset(file)
