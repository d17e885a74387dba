"""The default and int8 embedders beside sentence-transformers, each on all cores.

python -m benchmarks.embedding --data longmemeval_s.json.gz
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

from sentence_transformers import SentenceTransformer

from benchmarks.corpus import sentences
from benchmarks.timing import best_seconds, print_table
from flymem import load_embedder
from flymem.embedders import DEFAULT_MODEL, INT8_MODEL, TUNED_INT8_MODEL


def one_by_one(embed: Callable[[list[str]], object], texts: list[str]) -> None:
    for text in texts:
        embed([text])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a LongMemEval file")
    parser.add_argument("--count", type=int, default=1000)
    options = parser.parse_args()
    texts = sentences(options.data, options.count)
    few = texts[::10]
    embedders = {"sentence-transformers": SentenceTransformer(DEFAULT_MODEL, device="cpu").encode}
    embedders |= {name: load_embedder(name) for name in (DEFAULT_MODEL, INT8_MODEL, TUNED_INT8_MODEL)}
    alone = best_seconds({name: partial(one_by_one, embed, few) for name, embed in embedders.items()})
    bulk = best_seconds({name: partial(embed, texts) for name, embed in embedders.items()}, 3)
    print_table(
        ["Embedder", "One text, ms", "Texts a second in bulk"],
        [
            [name, f"{alone[name] / len(few) * 1e3:.2f}", f"{len(texts) / bulk[name]:,.0f}"]
            for name in embedders
        ],
    )


if __name__ == "__main__":
    main()
