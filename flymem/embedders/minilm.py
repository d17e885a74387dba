"""all-MiniLM-L6-v2 on ONNX Runtime: sentence-transformers' vectors without torch.

A batch holds only texts of one token count, so nothing is spent on padding. Batches run side by side.
The float model also has a few threads of its own, since a single text is most of the wait for a recall.
"""

import os
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from flymem.arrays import Floats
from flymem.embedders.base import Embedder
from flymem.embedders.loaded import Loaded
from flymem.errors import InputError
from flymem.hub import load_cached_first
from flymem.text.tokens import with_plain_latin
from flymem.threads import available_cores, in_parallel

DEFAULT_MODEL = "all-MiniLM-L6-v2"
INT8_MODEL = "all-MiniLM-L6-v2-int8"
TUNED_MODEL = "flymem-MiniLM-L6-v1"
"""The float model with flymem's adapters. Stored codes depend on them, so new adapters need a new name."""
TUNED_INT8_MODEL = "flymem-MiniLM-L6-v1-int8"
"""The int8 model with the same adapters, which new stores use."""
ONNX_MODELS = (DEFAULT_MODEL, INT8_MODEL, TUNED_MODEL, TUNED_INT8_MODEL)
INT8_LIMIT = 64  # The file's weights leave a bit spare, so that processors without VNNI do not overflow.

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
# Pinned, so that stored codes keep their meaning and a cached model loads with no network call.
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_DIM = 384
_MAX_TOKENS = 256
_TEXTS_AT_ONCE = 4096
_MOST_THREADS_A_TEXT = 4


class MiniLM(Embedder):
    def __init__(self, name: str) -> None:
        self.name = name
        quantised = _is_int8(name)
        # The int8 graph scales activations by batch, which would make a vector depend on its batch mates.
        self._batch_tokens = 1 if quantised else 384
        self._threads = threads = 1 if quantised else min(available_cores(), _MOST_THREADS_A_TEXT)
        self._model = Loaded(
            name, lambda: (_load_tokenizer(), _load_session(name, threads)), forkable=threads == 1
        )

    def __reduce__(self) -> tuple[type, tuple[str | None]]:
        return MiniLM, (self.name,)

    def is_word(self, word: str) -> bool:
        tokenizer, _ = self._model.get()
        return tokenizer.token_to_id(word) is not None

    def _embed(self, texts: list[str], query: bool) -> Floats:
        vectors = np.empty((len(texts), _DIM), np.float32)
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            chunk = slice(start, start + _TEXTS_AT_ONCE)
            self._fill(vectors[chunk], self._tokenize(texts[chunk]))
        return vectors

    def _tokenize(self, texts: list[str]) -> list[list[int]]:
        tokenizer, _ = self._model.get()
        if self.name in (TUNED_MODEL, TUNED_INT8_MODEL):
            # The tokenizer drops accents but not strokes, so a name typed without them would be another word.
            texts = list(map(with_plain_latin, texts))
        try:
            return [tokenizer.encode(text).ids for text in texts]
        except (TypeError, UnicodeError) as error:
            raise InputError("a text is not valid Unicode: it holds half of a surrogate pair") from error

    def _fill(self, vectors: Floats, tokens: list[list[int]]) -> None:
        _, session = self._model.get()
        batches = _equal_length_batches(tokens, self._batch_tokens)
        pending = iter(batches)

        def drain(_: int) -> None:
            try:
                for rows in pending:
                    vectors[rows] = _pooled(session, [tokens[row] for row in rows])
            finally:
                batches.clear()  # After an error or Ctrl-C, the other threads stop too.

        in_parallel(drain, range(min(available_cores() - self._threads + 1, len(batches))))


def _equal_length_batches(tokens: list[list[int]], batch_tokens: int) -> list[list[int]]:
    rows_by_length = defaultdict(list)
    for row, ids in enumerate(tokens):
        rows_by_length[len(ids)].append(row)
    batches = []
    for length, rows in sorted(rows_by_length.items(), reverse=True):
        size = max(1, batch_tokens // length)
        batches += [rows[start : start + size] for start in range(0, len(rows), size)]
    return batches


def _pooled(session: Any, tokens: list[list[int]]) -> Floats:
    """Token vectors summed, which is their mean once it is scaled to unit length."""
    ids = np.array(tokens, np.int64)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    pooled: Floats = session.run(None, inputs)[0].sum(axis=1)
    return pooled


def _download(file: str) -> str:
    from huggingface_hub.constants import HF_HUB_CACHE

    # The revision is pinned, so its file is all that is needed, and the hub's client takes long to import.
    cached = Path(HF_HUB_CACHE, f"models--{_REPOSITORY.replace('/', '--')}", "snapshots", _REVISION, file)
    if cached.is_file():
        return str(cached)
    from huggingface_hub import hf_hub_download

    download = partial(hf_hub_download, _REPOSITORY, file, revision=_REVISION)
    path: str = load_cached_first(download, _REPOSITORY, file, _REVISION)
    return path


def _load_tokenizer() -> Any:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(_download("tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(_MAX_TOKENS)  # The file says 128; sentence-transformers reads 256.
    return tokenizer


def _is_int8(name: str) -> bool:
    return name in (INT8_MODEL, TUNED_INT8_MODEL)


def graph_of(name: str) -> str | bytes:
    """A model's ONNX file; or for a tuned one, the plain file's bytes with the adapters added in.

    An adapter holds two thin factors side by side. Its name says where its matrix starts in the float file,
    how many rows that has, and where the matrix and the scales of its columns start in the int8 file.
    """
    path = _download("onnx/model_quantized.onnx" if _is_int8(name) else "onnx/model.onnx")
    if name not in (TUNED_MODEL, TUNED_INT8_MODEL):
        return path
    graph = np.fromfile(path, np.uint8)
    with np.load(Path(__file__).with_name(f"{TUNED_MODEL}.npz")) as adapters:
        for places, factors in adapters.items():
            floats_at, inputs, integers_at, scales_at = map(int, places.split())
            down, up = np.split(factors.astype(np.float32), [inputs], axis=1)
            if _is_int8(name):
                change = (down.T @ (up / graph[scales_at:][: 4 * up.shape[1]].view("<f4"))).ravel()
                weights = graph[integers_at:][: len(change)].view(np.int8)
                weights += np.rint(change, out=change).astype(np.int8)
                weights.clip(-INT8_LIMIT, INT8_LIMIT, out=weights)
            else:
                change = (down.T @ up).ravel()
                graph[floats_at:][: change.nbytes].view("<f4")[:] += change
    return graph.tobytes()


def _load_session(name: str, threads: int) -> Any:
    # By default ONNX Runtime reports to its makers, from a thread that also hangs a forked child's exit.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Between calls, the threads sleep.
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(graph_of(name), options, providers=["CPUExecutionProvider"])
    session._model_bytes = None  # It keeps these 90 MB only to try another provider, and there is none.
    return session
