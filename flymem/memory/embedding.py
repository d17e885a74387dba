"""Which embedder and code a store has, and turning texts into codes with them.

Nothing here is fitted on a user's text: the projection is random, and the centre is the mean of bundled
neutral sentences. So no namespace affects another, and nothing of a memory outlives `forget`.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import accumulate, pairwise
from pathlib import PurePath
from threading import Thread

import numpy as np

from flymem.codes import Codec, load_codec, make_codec, parse_code
from flymem.embedders import (
    DEFAULT_MODEL,
    ONNX_MODELS,
    TUNED_INT8_MODEL,
    TUNED_MODEL,
    Embedder,
    is_endpoint,
    load_embedder,
)
from flymem.embedders.minilm import MiniLM
from flymem.errors import MismatchError, ModelError
from flymem.store import Profile, Store, decoding, random_version
from flymem.text.pieces import split_pieces
from flymem.threads import in_background

EMBEDDER_VARIABLE = "FLYMEM_EMBEDDER"
PROBES = 4
# Between unit vectors; a cosine of 0.998. Hardware and batching move a vector less, and quantising more.
PROBE_TOLERANCE = 0.06

NEUTRAL = files("flymem.memory").joinpath("neutral.txt").read_text("utf-8").splitlines()
_PIECES_AT_ONCE = 4096


@dataclass(frozen=True)
class Coding:
    epoch: int
    name: str | None
    embedder: Embedder
    codec: Codec

    def encode(self, texts: Sequence[str]) -> list[bytes]:
        """For each text, the codes of its pieces."""
        split = [split_pieces(text) for text in texts]
        pieces = [piece for parts in split for piece in parts]
        packed = b"".join(
            self.codec.pack(self.embedder(pieces[start : start + _PIECES_AT_ONCE])).tobytes()
            for start in range(0, len(pieces), _PIECES_AT_ONCE)
        )
        width = self.codec.code_bytes
        ends = accumulate((len(parts) * width for parts in split), initial=0)
        return [packed[start:end] for start, end in pairwise(ends)]


def new_profile(embedder: Embedder, code: str | None) -> Profile:
    vectors = embedder(NEUTRAL)
    dim = vectors.shape[1]
    codec = make_codec(code or f"compact-{max(48, dim // 8)}", dim, centre=vectors.mean(axis=0))
    probes = vectors[:PROBES].astype("<f4").tobytes()
    return Profile(random_version(), embedder.name, codec.name, probes, codec.dump())


def coding_of(profile: Profile, embedder: Embedder) -> Coding:
    with decoding():
        return Coding(profile.epoch, profile.embedder, embedder, load_codec(profile.codec or b""))


def dimension_of(profile: Profile) -> int | None:
    return len(profile.probes) // (4 * PROBES) if profile.probes else None


class Coder:
    """Holds the caller's choice of embedder and code against the store's. None defers to the store."""

    def __init__(self, store: Store, embedder: Embedder | None, code: str | None) -> None:
        self._store = store
        self._embedder = embedder
        self._code = code
        self._coding: Coding | None = None

    def check(self) -> None:
        """Refuse a store made with other choices. A model is run only if names cannot tell."""
        profile = self._store.profile()
        if profile.codec is None:
            self._note_choices(profile)
            return
        self._check_names(profile)
        if self._embedder and not (_is_fixed(self._embedder.name) and _is_fixed(profile.embedder)):
            self.current()

    def current(self) -> Coding:
        """What the store had when last seen: check its epoch before relying on it."""
        coding = self._coding
        if coding is None:
            profile = self._settled_profile()
            self._check_names(profile)
            embedder = self.embedder_for(profile)
            # Our own models are pinned, and int8 vectors differ between processors by more than probes allow.
            if embedder.name != profile.embedder or embedder.name not in ONNX_MODELS:
                self._check_probes(profile, embedder)
            coding = self._coding = coding_of(profile, embedder)
        return coding

    def start_loading(self, namespace: str) -> Thread | None:
        """Load one of our own models in a thread, if this has none yet and the namespace has memories."""
        if self._coding or not self._store.reader(namespace).version():
            return None
        profile = self._store.profile()
        if profile.codec is None or profile.embedder not in ONNX_MODELS:
            return None
        embedder = self.embedder_for(profile)
        return in_background(lambda: embedder.is_word("a")) if isinstance(embedder, MiniLM) else None

    def latest(self) -> Coding:
        if self._coding and self._coding.epoch != self._store.epoch():
            self._coding = None
        return self.current()

    def adopt(self, coding: Coding, embedder: Embedder | None) -> None:
        """After a reindex, go on with what it chose."""
        self._embedder, self._code, self._coding = embedder or self._embedder, None, coding

    def embedder_for(self, profile: Profile) -> Embedder:
        if self._embedder and not _stands_for(self._embedder.name, profile):
            return self._embedder
        if profile.codec and profile.embedder is None:
            raise MismatchError(
                f"{self._store.database.location} was embedded by a function. Pass that function as "
                "`embedder`, or re-embed the store with `reindex(embedder=...)`."
            )
        if profile.embedder and not is_endpoint(profile.embedder):
            return load_embedder(profile.embedder)
        if ambient := os.environ.get(EMBEDDER_VARIABLE, "").strip():
            return load_embedder(ambient)
        if profile.embedder:
            # Even a bare `openai:MODEL` would have the file decide that text goes to OpenAI, with a key.
            raise ModelError(
                f"{self._store.database.location} is embedded by an endpoint, and a store never says where "
                f"to send text. Name it as `embedder`, with --embedder or in {EMBEDDER_VARIABLE}: "
                f"{re.split('@https?:|,', profile.embedder, flags=re.IGNORECASE)[0]}@URL, "
                "or without @URL for OpenAI itself."
            )
        return load_embedder(TUNED_INT8_MODEL)

    def embedder_name(self) -> str | None:
        if self._coding:
            return self._coding.name
        profile = self._store.profile()
        return profile.embedder if profile.codec else self.embedder_for(profile).name

    def _note_choices(self, profile: Profile) -> None:
        """Until a text is indexed they bind nobody, so that a mistyped name can be put right."""
        name = self._embedder.name if self._embedder else profile.embedder
        noted = profile._replace(embedder=name, code=self._code or profile.code)
        if noted != profile:
            self._replace(profile, noted._replace(epoch=random_version()))

    def _settled_profile(self) -> Profile:
        while (profile := self._store.profile()).codec is None:
            embedder, code = self.embedder_for(profile), self._code or profile.code
            self._replace(profile, new_profile(embedder, code))
        return profile

    def _replace(self, old: Profile, new: Profile) -> None:
        with self._store.write(exclusive=True) as transaction:
            if transaction.epoch() == old.epoch:
                transaction.set_profile(new)

    def _check_names(self, profile: Profile) -> None:
        if self._code and parse_code(self._code) != parse_code(profile.code or self._code):
            raise self._mismatch("code", repr(profile.code), repr(self._code))
        name = self._embedder.name if self._embedder else None
        if (
            _is_fixed(name)
            and _is_fixed(profile.embedder)
            and name != profile.embedder
            and not _stands_for(name, profile)
        ):
            raise self._mismatch("embedder", repr(profile.embedder), repr(name))

    def _check_probes(self, profile: Profile, embedder: Embedder) -> None:
        with decoding():
            stored = np.frombuffer(profile.probes or b"", "<f4").reshape(PROBES, -1)
        found = embedder(NEUTRAL[:PROBES])
        if found.shape != stored.shape or np.linalg.norm(found - stored, axis=1).max() > PROBE_TOLERANCE:
            theirs, ours = (
                _described(profile.embedder, stored.shape[1]),
                _described(embedder.name, found.shape[1]),
            )
            raise self._mismatch("embedder", theirs, f"{ours}, which gives other vectors")

    def _mismatch(self, what: str, stored: str, asked: str) -> MismatchError:
        return MismatchError(
            f"The {what} of {self._store.database.location} is {stored}, not {asked}. "
            f"Open it without `{what}` to keep its own; then `reindex({what}=...)`, or `flymem reindex`, "
            "re-embeds it."
        )


def _stands_for(name: str | None, profile: Profile) -> bool:
    """The plain model's name also opens a store that was made with its tuned form."""
    return (
        name == DEFAULT_MODEL
        and profile.embedder in (TUNED_MODEL, TUNED_INT8_MODEL)
        and profile.codec is not None
    )


def _is_fixed(name: str | None) -> bool:
    """Whether a name tells the model. For a function, a folder or an endpoint only probe vectors do."""
    return name is not None and not PurePath(name).is_absolute() and not is_endpoint(name)


def _described(name: str | None, dim: int) -> str:
    return f"{repr(name) if name else 'a function'} ({dim} dimensions)"
