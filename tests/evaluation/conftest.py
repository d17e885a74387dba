import json

import pytest

from flymem.evaluation import load_dataset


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
