"""Models from Hugging Face: from the cache if they are in it, and with no long wait if the hub is away.

Left alone, the libraries ask the hub about every file of a cached model, and retry each for half a minute.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from flymem.errors import ModelError
from flymem.notices import announce

Model = TypeVar("Model")


def load_cached_first(
    load: Callable[..., Model], repository: str, telling_file: str, revision: str | None = None
) -> Model:
    """Call `load(local_files_only=...)`, going to the hub only for what the cache lacks.

    `telling_file` is one that `load` would silently do without. Unless the cache holds it, or knows that the
    repository has none, the download may have been interrupted, so the hub is tried first.
    """
    import huggingface_hub as hub

    if Path(repository).is_dir():
        return load(local_files_only=True)
    url = hub.hf_hub_url(repository, telling_file, revision=revision)
    if hub.try_to_load_from_cache(repository, telling_file, revision=revision) is not None:
        with suppress(Exception):  # A missing file shows as any kind of error.
            return load(local_files_only=True)
    outage = _outage(url)
    if outage is None:
        announce(f"downloading the model {repository}, once")
        return load(local_files_only=False)
    try:
        return load(local_files_only=True)
    except Exception as error:
        raise ModelError(
            f"the model {repository} is not downloaded, and Hugging Face cannot be reached ({outage}). "
            "Run once with a connection, set HF_ENDPOINT to a mirror, or copy the folder "
            f"models--{repository.replace('/', '--')} into {hub.constants.HF_HUB_CACHE} "
            "from a machine that has used the model"
        ) from error


def _outage(url: str) -> str | None:
    """Why the hub gives no answer, asked once. "Not found" and "not allowed" are answers."""
    import huggingface_hub as hub

    try:
        hub.get_hf_file_metadata(url, timeout=hub.constants.HF_HUB_ETAG_TIMEOUT)
    except hub.errors.HfHubHTTPError as error:
        return f"HTTP {error.response.status_code}" if error.response.status_code >= 500 else None
    except Exception as error:  # The HTTP library, and so the class, differs between the hub's releases.
        return str(error) or type(error).__name__
    return None
