"""Real text and real embeddings for the benchmarks: the distinct sentences of LongMemEval."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from flymem.arrays import Floats
from flymem.embedders import DEFAULT_MODEL, CachedEmbedder, load_embedder
from flymem.evaluation.datasets import load_dataset

_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+|\n+")


def sentences(data_path: str | Path, count: int) -> list[str]:
    found = list(islice(_distinct_sentences(Path(data_path)), count))
    if len(found) < count:
        raise SystemExit(f"{data_path} holds {len(found):,} distinct sentences, and {count:,} are needed")
    return found


def embedded(data_path: str | Path, count: int, model: str = DEFAULT_MODEL) -> tuple[list[str], Floats]:
    texts = sentences(data_path, count)
    return texts, CachedEmbedder(load_embedder(model))(texts)


def _distinct_sentences(path: Path) -> Iterator[str]:
    seen = set()
    for conversation in load_dataset("longmemeval", path, all_turns=True):
        for turn in conversation.turns:
            for sentence in map(str.strip, _SENTENCE_BREAK.split(turn.content)):
                if 30 <= len(sentence) <= 160 and sentence not in seen:
                    seen.add(sentence)
                    yield sentence
