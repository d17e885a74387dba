"""`flymem bench`, `flymem score` and `flymem export`."""

import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from flymem.cli.output import note, print_json, print_table, print_text, progress
from flymem.errors import InputError

if TYPE_CHECKING:
    from flymem.evaluation import Results
    from flymem.evaluation.datasets import Dataset

commands = typer.Typer()

_METHODS = (
    "memory, memory-N, memory-CODE, dense, bm25, fusion, windowed-bm25, flyhash-N, flyhash-N-of-UNITS, "
    "simhash-N, compact-N, partitioned-N, hnsw, rabitq-N, or your own as module:factory. Repeat for more."
)
_DEFAULT_METHODS = "for a file, memory and the plain baselines; else the paper's grid, compact, baselines"
_DATASETS = "sample, locomo, longmemeval, or a JSON Lines file of stores."
_EMBEDDERS = "A model's name or folder, or openai:MODEL@URL.  [default: all-MiniLM-L6-v2, tuned for memory]"

DatasetName = Annotated[str, typer.Argument(metavar="DATASET", help=_DATASETS)]
Data = Annotated[
    Path | None, typer.Option(help="A file in the named set's format. Without it, LoCoMo is downloaded once.")
]
Center = Annotated[bool, typer.Option("--center", help="Subtract each conversation's mean embedding.")]
AllTurns = Annotated[bool, typer.Option("--all-turns", help="LongMemEval: index assistant turns too.")]
EmbedderName = Annotated[str | None, typer.Option(help=_EMBEDDERS)]
RerankerName = Annotated[str | None, typer.Option(help="A cross-encoder for the memory methods.")]


Cutoffs = Annotated[list[int] | None, typer.Option("-k", help="Repeat for more.  [default: 5, 10]")]
Baseline = Annotated[
    str | None, typer.Option(help="The method to compare with.  [default: dense, else the first]")
]
Metrics = Annotated[
    list[str] | None, typer.Option(help="A metric to show by category. The first is compared and plotted.")
]
Folder = Annotated[
    Path | None, typer.Option(help="A folder for CSVs of figures and of questions, TREC runs and a plot.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the rows of results.csv, as one JSON array.")]
ContextFiles = Annotated[list[Path], typer.Argument(help="JSONL files from `flymem export` or any system.")]
DatasetOption = Annotated[str, typer.Option("--dataset", metavar="NAME|FILE", help=_DATASETS)]


@commands.command()
def bench(
    dataset: DatasetName,
    data: Data = None,
    method: Annotated[
        list[str] | None,
        typer.Option("--method", "-m", help=f"{_METHODS}  [default: {_DEFAULT_METHODS}]"),
    ] = None,
    k: Cutoffs = None,
    seeds: Annotated[int, typer.Option(help="How many seeds to average.")] = 10,
    center: Center = False,
    all_turns: AllTurns = False,
    embedder: Annotated[list[str] | None, typer.Option(help=f"Repeat to compare. {_EMBEDDERS}")] = None,
    reranker: RerankerName = None,
    baseline: Baseline = None,
    metric: Metrics = None,
    out: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Measure how much of the evidence each method retrieves."""
    from flymem.evaluation import benchmark, load_dataset
    from flymem.evaluation.methods import default_methods
    from flymem.evaluation.results import position_of

    loaded = load_dataset(dataset, data, all_turns=all_turns)
    methods = method or default_methods(loaded)
    if baseline is not None:  # It would otherwise fail only once the work is done.
        position_of(baseline.split(" @ ")[0], methods, "baseline")
    _prepare(loaded, metric, out)
    # What a system under test prints must not spoil the results.
    with progress() as report, redirect_stdout(sys.stderr):
        models = _models(embedder, reranker)
        results = benchmark(
            loaded, methods, k or (5, 10), seeds=seeds, center=center, progress=report, **models
        )
    _show(results, metric or [], baseline, out, as_json)


@commands.command()
def score(
    contexts: ContextFiles,
    dataset: DatasetOption,
    data: Data = None,
    k: Cutoffs = None,
    all_turns: AllTurns = False,
    partial: Annotated[
        bool,
        typer.Option("--partial", help="Leave out the questions that a file lacks, which else are misses."),
    ] = False,
    baseline: Baseline = None,
    metric: Metrics = None,
    out: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Give the figures of `bench` for contexts that were retrieved elsewhere."""
    from flymem.evaluation import load_dataset, score_contexts

    loaded = load_dataset(dataset, data, all_turns=all_turns)
    _prepare(loaded, metric, out)
    _show(
        score_contexts(contexts, loaded, k or (5, 10), partial=partial), metric or [], baseline, out, as_json
    )


def _prepare(dataset: "Dataset", metrics: list[str] | None, out: Path | None) -> None:
    """Fail now on what would otherwise fail once the work is done."""
    from flymem.evaluation.metrics import METRICS
    from flymem.evaluation.results import position_of

    for name in metrics or ():
        position_of(name, list(METRICS[dataset.format]), "metric")
    if out:
        out.mkdir(parents=True, exist_ok=True)


def _show(
    results: "Results", metrics: list[str], baseline: str | None, out: Path | None, as_json: bool
) -> None:
    from flymem.evaluation import result_rows, write_report
    from flymem.evaluation.tables import provenance, tables

    baseline = next((name for name in results.methods if baseline in (name, name.split(" @ ")[0])), baseline)
    if as_json:
        rows = result_rows(results, baseline)
        print_json([{name: value if value == value else None for name, value in row.items()} for row in rows])
    else:
        for table in list(tables(results, metrics, baseline)):
            print_table(table.header, table.rows, title=table.title)
    (note if as_json else print_text)("\n".join([*results.notes, provenance(results)]))
    if out:
        write_report(results, out, metric=metrics[0] if metrics else None, baseline=baseline)
        note(f"Wrote results.csv, questions.csv, qrels.txt, a TREC run for each method and a plot to {out}")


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


def _models(embedder: str | list[str] | None, reranker: str | None) -> dict[str, Any]:
    return {"reranker": reranker} | ({} if embedder in (None, []) else {"embedder": embedder})
