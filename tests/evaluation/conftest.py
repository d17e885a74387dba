import json

import pytest

from flymem.evaluation import load_dataset
from flymem.files import write_jsonl


@pytest.fixture(scope="session")
def sample():
    return load_dataset("sample")


@pytest.fixture
def dataset_of(tmp_path):
    def write(name, items, **options):
        path = tmp_path / "data.json"
        path.write_text(json.dumps(items))
        return load_dataset(name, path, **options)

    return write


@pytest.fixture
def stores_of(tmp_path):
    def write(*items):
        write_jsonl(tmp_path / "mine.jsonl", items)
        return load_dataset(tmp_path / "mine.jsonl")

    return write
