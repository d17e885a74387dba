import os
from pathlib import Path

import pytest

PUBLIC_DATA = Path(os.environ.get("FLYMEM_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which their licences keep out of this repository."""
    if not PUBLIC_DATA.is_dir():
        pytest.skip(f"no public data sets in {PUBLIC_DATA}; set FLYMEM_DATA to the folder that has them")
    return PUBLIC_DATA


@pytest.fixture(scope="session")
def minilm():
    from flymem import load_embedder

    return load_embedder("all-MiniLM-L6-v2")
