"""Every public call and command, through every interface, on small and large stores.

    python -m benchmarks.interfaces --data longmemeval_s.json.gz

Rows marked † run the real model. The others use a stand-in, so that they show flymem's own time.
PostgreSQL is a throwaway server on loopback; `--postgres-sizes` with no size leaves it out.
"""

import argparse
import multiprocessing
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.interfaces import calls
from benchmarks.interfaces.texts import KINDS
from benchmarks.postgres_server import throwaway_server
from benchmarks.timing import print_table


def apart(job: Callable[..., dict[str, str]], *arguments: object) -> dict[str, str]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(job, *arguments).result()


def print_columns(columns: dict[str, dict[str, str]]) -> None:
    names = dict.fromkeys(name for cells in columns.values() for name in cells)
    print_table(
        ["Call", *columns], ([name, *(cells.get(name, "") for cells in columns.values())] for name in names)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="a LongMemEval file")
    parser.add_argument("--sizes", type=int, nargs="*", default=[100, 10_000, 1_000_000])
    parser.add_argument(
        "--kinds", nargs="*", choices=KINDS, default=list(KINDS)[1:], help="besides short texts"
    )
    parser.add_argument("--kind-size", type=int, default=10_000)
    parser.add_argument("--postgres-sizes", type=int, nargs="*", default=[100, 10_000, 1_000_000])
    parser.add_argument("--namespaces", type=int, default=10_000, help="0 leaves out these and start-up")
    parser.add_argument("--pool", type=int, default=100_000, help="how many sentences to embed")
    options = parser.parse_args()
    corpus = options.data, options.pool
    with tempfile.TemporaryDirectory() as folder:
        runs = {f"{size:,}": (f"{folder}/{size}.db", "short", size, True) for size in options.sizes}
        size = options.kind_size
        runs |= {f"{size:,} {kind}": (f"{folder}/{kind}.db", kind, size, False) for kind in options.kinds}
        print_columns({name: apart(calls.one_store, *corpus, *run) for name, run in runs.items()})
        if options.postgres_sizes:
            with throwaway_server() as server:
                urls = {size: f"{server.url}?schema=store_{size}" for size in options.postgres_sizes}
                print_columns(
                    {
                        f"{size:,} on PostgreSQL": apart(calls.one_store, *corpus, url, "short", size, True)
                        for size, url in urls.items()
                    }
                )
        if options.namespaces:
            many = apart(calls.many_namespaces, *corpus, f"{folder}/many.db", options.namespaces)
            print_columns({"Time": many | calls.starting(Path(folder))})


if __name__ == "__main__":
    main()
