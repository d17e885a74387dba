"""`flymem bench` and `flymem export`."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from flymem.cli.output import note, print_table, print_text, progress
from flymem.errors import InputError

commands = typer.Typer()

_METHODS = (
    "memory, memory-N, dense, bm25, fusion, windowed-bm25, flyhash-N, flyhash-N-of-UNITS, simhash-N, "
    "compact-N, partitioned-N, hnsw or rabitq-N. Repeat for more."
)

_DEFAULT_METHODS = "for a file, memory and the plain baselines; else the paper's grid, compact, baselines"

DatasetName = Annotated[
    str,
    typer.Argument(metavar="DATASET", help="sample, locomo, longmemeval, or a JSON Lines file of stores."),
]
Data = Annotated[
    Path | None, typer.Option(help="A file in the named set's format. Without it, LoCoMo is downloaded once.")
]
Center = Annotated[bool, typer.Option("--center", help="Subtract each conversation's mean embedding.")]
AllTurns = Annotated[bool, typer.Option("--all-turns", help="LongMemEval: index assistant turns too.")]
EmbedderName = Annotated[
    str | None,
    typer.Option(
        help="A sentence-transformers name or folder.  [default: all-MiniLM-L6-v2, tuned for memory]"
    ),
]
RerankerName = Annotated[str | None, typer.Option(help="A cross-encoder for the memory methods.")]


@commands.command()
def bench(
    dataset: DatasetName,
    data: Data = None,
    method: Annotated[
        list[str] | None,
        typer.Option("--method", "-m", help=f"{_METHODS}  [default: {_DEFAULT_METHODS}]"),
    ] = None,
    k: Annotated[list[int] | None, typer.Option("-k", help="Repeat for more.  [default: 5, 10]")] = None,
    seeds: Annotated[int, typer.Option(help="How many seeds to average.")] = 10,
    center: Center = False,
    all_turns: AllTurns = False,
    embedder: EmbedderName = None,
    reranker: RerankerName = None,
    baseline: Annotated[
        str | None, typer.Option(help="The method to compare with.  [default: dense, else the first]")
    ] = None,
    metric: Annotated[
        list[str] | None,
        typer.Option(help="A metric to show by category. The first is compared and plotted."),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A folder for a CSV and a plot.")] = None,
) -> None:
    """Measure how much of the evidence each method retrieves."""
    from flymem.evaluation import benchmark, load_dataset, write_report
    from flymem.evaluation.methods import default_methods
    from flymem.evaluation.metrics import METRICS
    from flymem.evaluation.results import position_of
    from flymem.evaluation.tables import tables

    loaded = load_dataset(dataset, data, all_turns=all_turns)
    methods = method or default_methods(loaded)
    # These would otherwise fail only once the work is done.
    if baseline is not None:
        position_of(baseline, methods, "baseline")
    for name in metric or ():
        position_of(name, list(METRICS[loaded.format]), "metric")
    if out:
        out.mkdir(parents=True, exist_ok=True)
    with progress() as report:
        models = _models(embedder, reranker)
        results = benchmark(
            loaded, methods, k or (5, 10), seeds=seeds, center=center, progress=report, **models
        )
    for table in tables(results, metric or (), baseline):
        print_table(table.header, table.rows, title=table.title)
    print_text("\n".join(results.notes))
    if out:
        for path in write_report(results, out, metric=metric[0] if metric else None, baseline=baseline):
            note(f"Wrote {path}")


@commands.command()
def export(
    dataset: DatasetName,
    out: Annotated[str, typer.Option(metavar="PATH", help="A JSONL file, or a folder for several of them.")],
    method: Annotated[
        list[str] | None, typer.Option("--method", "-m", help=f"{_METHODS}  [default: memory]")
    ] = None,
    data: Data = None,
    k: Annotated[list[int] | None, typer.Option("-k", help="Repeat for more.  [default: 10]")] = None,
    seed: Annotated[int, typer.Option(help="For projections and ties.")] = 0,
    center: Center = False,
    ids_only: Annotated[bool, typer.Option("--ids-only", help="Leave the data set's text out.")] = False,
    all_turns: AllTurns = False,
    embedder: EmbedderName = None,
    reranker: RerankerName = None,
) -> None:
    """Write the memories retrieved for every question as JSONL."""
    from flymem.evaluation import export_contexts, export_grid, load_dataset

    method, ks = method or ["memory"], k or [10]
    several = len(set(method)) * len(set(ks)) > 1
    if several and (Path(out).is_file() or out.lower().endswith(".jsonl")):
        raise InputError(
            f"several methods or k values make several files, so --out must be a folder, not {out}"
        )
    loaded = load_dataset(dataset, data, all_turns=all_turns)
    with progress() as report:
        options = _models(embedder, reranker)
        options.update(seed=seed, center=center, ids_only=ids_only, progress=report)
        if several or out.endswith(("/", os.sep)) or Path(out).is_dir():
            written = f"{len(export_grid(loaded, method, ks, out, **options))} files"
        else:
            written = f"{export_contexts(loaded, method[0], ks[0], out, **options):,} contexts"
    note(f"Wrote {written} to {out}")


def _models(embedder: str | None, reranker: str | None) -> dict[str, Any]:
    return {"reranker": reranker} | ({} if embedder is None else {"embedder": embedder})
