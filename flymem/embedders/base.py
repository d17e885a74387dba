"""What every embedder promises: one finite float32 row of unit length for each text."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

from numpy.typing import ArrayLike

from flymem.arrays import Floats, as_matrix, as_texts, unit_rows
from flymem.errors import InputError, ModelError

EmbedFunction = Callable[[list[str]], ArrayLike]


class Embedder(ABC):
    """Making one is cheap: its model loads on the first call."""

    name: str | None = None
    """What a store records of it."""
    source: str = ""
    """What tells it from others of the same name, and is never stored: an endpoint's address and options."""

    def __call__(self, texts: Iterable[str]) -> Floats:
        """Embed texts that are to be stored."""
        return self._checked(as_texts(texts), query=False)

    def queries(self, texts: Iterable[str]) -> Floats:
        """Embed texts to search with, which some models prompt differently."""
        return self._checked(as_texts(texts), query=True)

    def is_word(self, word: str) -> bool | None:
        """Whether the model knows a word in lower case, which is then no typo. None if it cannot tell."""
        return None

    @abstractmethod
    def _embed(self, texts: list[str], query: bool) -> ArrayLike: ...

    def _checked(self, texts: list[str], query: bool) -> Floats:
        if not texts:
            return self._checked(["dimension probe"], query)[:0]
        output = self._embed(texts, query)
        try:
            vectors = unit_rows(as_matrix(output))
        except InputError as error:
            raise ModelError(f"the embedder's output cannot be used: {error}") from error
        if len(vectors) != len(texts):
            raise ModelError(f"the embedder returned {len(vectors)} vectors for {len(texts)} texts")
        return vectors


class FunctionEmbedder(Embedder):
    """A caller's own function. What it raises reaches the caller unchanged."""

    def __init__(self, function: EmbedFunction) -> None:
        self._function = function

    def _embed(self, texts: list[str], query: bool) -> ArrayLike:
        return self._function(texts)
