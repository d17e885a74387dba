"""The data sets by name, and where each one's file comes from."""

from functools import partial
from pathlib import Path

from flymem.embedders.cache import cache_folder
from flymem.errors import DataError, InputError
from flymem.evaluation.datasets import locomo, longmemeval
from flymem.evaluation.datasets.model import Dataset
from flymem.files import StrPath

DATASETS = ("sample", "locomo", "longmemeval")

SAMPLE_PATH = Path(__file__).with_name("sample.json")
LOCOMO_URL = (
    "https://raw.githubusercontent.com/snap-research/locomo/"
    "cbfbc1dba6bc53d00625212a0f22d55ffee7c1fc/data/locomo10.json"
)
LOCOMO_SHA256 = "79fa87e90f04081343b8c8debecb80a9a6842b76a7aa537dc9fdf651ea698ff4"


def load_dataset(name: StrPath, path: StrPath | None = None, *, all_turns: bool = False) -> Dataset:
    """A data set by its name, or a file in flymem's own format.

    With a name, `path` is any file in that data set's format. `all_turns` adds LongMemEval's assistant turns.
    """
    if not isinstance(name, str) or name not in DATASETS:
        return _own_file(Path(name), path)
    file = _default_file(name) if path is None else Path(path)
    if not file.is_file():
        raise DataError(f"there is no data file at {file}")
    if name == "longmemeval":
        read = partial(longmemeval.read_longmemeval, all_turns=all_turns)
        return Dataset(name, file, longmemeval.CATEGORIES, read, "longmemeval")
    return Dataset(name, file, tuple(locomo.CATEGORIES.values()), locomo.read_locomo, "locomo")


def _own_file(file: Path, second_file: StrPath | None) -> Dataset:
    # Imported here because it checks memories as `Memory` does, which the other formats need not load.
    from flymem.evaluation.datasets.stores import read_stores

    if not file.is_file():
        raise InputError(
            f"{str(file)!r} is neither a file nor a data set; choose from {', '.join(DATASETS)}, "
            "or give a JSON Lines file of stores"
        )
    if second_file is not None:
        raise InputError(f"{file} is the data itself, so --data {second_file} cannot be given as well")
    kinds = dict.fromkeys(question.category for store in read_stores(file) for question in store.questions)
    return Dataset(Path(file.name.removesuffix(".gz")).stem, file, tuple(kinds), read_stores, "flymem")


def _default_file(name: str) -> Path:
    if name == "longmemeval":
        raise DataError(
            "LongMemEval is not downloaded for you. Fetch longmemeval_s_cleaned.json from the Hugging Face "
            "data set xiaowu0162/longmemeval-cleaned, and pass it with --data PATH."
        )
    if name == "sample":
        return SAMPLE_PATH
    return download(LOCOMO_URL, LOCOMO_SHA256, cache_folder() / "datasets")


def download(url: str, sha256: str, folder: Path) -> Path:
    """Fetch the file, unless `folder` already has it with that hash."""
    import pooch

    name = url.rpartition("/")[2]
    advice = f"Fetch {url} yourself and pass it with --data PATH."
    files = pooch.create(folder, base_url="", registry={name: f"sha256:{sha256}"}, urls={name: url})
    try:
        return Path(files.fetch(name))
    except OSError as error:
        raise DataError(f"could not download {name} ({type(error).__name__}). {advice}") from error
    except ValueError as error:
        raise DataError(f"the downloaded {name} does not have the SHA-256 {sha256}. {advice}") from error
