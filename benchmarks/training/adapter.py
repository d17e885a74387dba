"""Tunes all-MiniLM-L6-v2 to questions about memories, with low-rank adapters (Hu et al., 2021).

In each batch, questions are drawn to their evidence and outdated statements to their updates. Four small
heads make change, substance, lists and the past readable from a vector. A last term holds each vector near
the plain model's, which keeps what that knows of other text.
"""

import hashlib
import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer

from benchmarks.training.data import Stores, as_embedded, is_english
from flymem.arrays import Floats
from flymem.embedders import DEFAULT_MODEL, INT8_MODEL, Embedder, load_embedder
from flymem.embedders.cache import cache_folder
from flymem.embedders.minilm import INT8_LIMIT, graph_of
from flymem.evaluation.datasets import Conversation
from flymem.retrievers import BM25Retriever
from flymem.text.pieces import split_pieces

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
RANK = 16
EPOCHS = 2
LEARNING_RATE = 2e-3
SHARPNESS = 20.0
HEAD_SHARPNESS = 15.0
WEIGHTS = {"stale": 0.5, "link": 0.5, "heads": 0.3, "plain": 1.0}
PUBLIC_QUESTIONS = 16
PUBLIC_BATCHES = {"lifebench": 4, "realmem": 1}
"""For each store."""


@dataclass
class Batch:
    questions: list[str]
    kinds: list[str]
    texts: list[str]
    evidence: torch.Tensor
    stale: torch.Tensor
    """Both have a row for each question and a column for each text."""
    whole_store: bool
    plain: torch.Tensor | None = None


class Adapted(torch.nn.Module):
    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        self.layer = layer
        self.down = torch.nn.Parameter(torch.randn(layer.in_features, RANK) / layer.in_features**0.5)
        self.up = torch.nn.Parameter(torch.zeros(RANK, layer.out_features))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.layer(inputs) + inputs @ self.down.bfloat16() @ self.up.bfloat16()


class Trainee(Embedder):
    """The model in torch and bfloat16, with an adapter on every linear layer."""

    def __init__(self) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(MODEL)
        self.model = (
            AutoModel.from_pretrained(MODEL, add_pooling_layer=False).eval().requires_grad_(False).bfloat16()
        )
        self.adapters: dict[str, Adapted] = {}
        for name, layer in list(self.model.named_modules()):
            if isinstance(layer, torch.nn.Linear):
                self.adapters[name] = Adapted(layer)
                self.model.set_submodule(name, self.adapters[name])

    def vectors(self, texts: list[str]) -> torch.Tensor:
        tokens = self._tokenizer(texts, truncation=True, max_length=128)["input_ids"]
        order, sums = np.argsort([len(ids) for ids in tokens]), []
        for start in range(0, len(order), 32):
            rows = [tokens[at] for at in order[start : start + 32]]
            ids = torch.tensor([row + [0] * (-len(rows[-1]) % 4 + len(rows[-1]) - len(row)) for row in rows])
            states = self.model(input_ids=ids, attention_mask=ids != 0).last_hidden_state
            sums.append((states.float() * (ids != 0)[..., None]).sum(1))
        return functional.normalize(torch.cat(sums))[np.argsort(order)]

    def is_word(self, word: str) -> bool | None:
        return load_embedder().is_word(word)

    def _embed(self, texts: list[str], query: bool) -> Floats:
        with torch.no_grad():
            return self.vectors(texts).numpy()

    def factors(self) -> dict[str, torch.Tensor]:
        return {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}

    def export(self, path: Path) -> None:
        """Write the adapters, each named by where the matrix that it changes lies in the two ONNX files."""
        floats, integers = (Path(graph_of(name)).read_bytes() for name in (DEFAULT_MODEL, INT8_MODEL))
        exact, arrays = AutoModel.from_pretrained(MODEL), {}
        for name, adapted in self.adapters.items():
            matrix = exact.get_submodule(name).weight.detach().T.contiguous().numpy()
            scales = np.abs(matrix).max(axis=0) / INT8_LIMIT
            quantised = np.rint(matrix / scales).astype(np.int8)
            places = integers.index(quantised.tobytes()), integers.index(scales.tobytes())
            arrays[" ".join(map(str, (floats.index(matrix.tobytes()), len(matrix), *places)))] = (
                torch.cat([adapted.down.T, adapted.up], 1).detach().half().numpy()
            )
        np.savez(path, **arrays)


def tuned(stores: Stores) -> Trainee:
    """Trained once for these stores and settings, and then kept in the cache folder."""
    recipe = repr(
        (
            RANK,
            EPOCHS,
            LEARNING_RATE,
            WEIGHTS,
            PUBLIC_BATCHES,
            [[s.id for s in own] for own in stores.values()],
        )
    )
    name = f"trainee-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    torch.manual_seed(0)
    trainee, file = Trainee(), cache_folder() / f"{name}.pt"
    if not file.exists():
        _train(trainee, stores)
        file.parent.mkdir(parents=True, exist_ok=True)
        torch.save(trainee.factors(), file)
    trainee.model.load_state_dict(torch.load(file), strict=False)
    trainee.name = name
    return trainee


def _train(trainee: Trainee, stores: Stores) -> None:
    rng = random.Random(0)
    batches = [
        _whole(store) for name in ("lived", "written", "facts") for store in stores[name] if is_english(store)
    ]
    for name, count in PUBLIC_BATCHES.items():
        batches += [batch for store in stores[name] for batch in islice(_parts(store, rng), count)]
    for batch in batches:
        batch.plain = torch.from_numpy(trainee(batch.questions + batch.texts))
    heads = torch.nn.Linear(trainee.model.config.hidden_size, 4)
    parameters = [p for p in (*trainee.model.parameters(), *heads.parameters()) if p.requires_grad]
    optimiser, steps = torch.optim.AdamW(parameters, LEARNING_RATE), EPOCHS * len(batches)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / 10, 1 - step / steps)
    )
    for _ in range(EPOCHS):
        for batch in rng.sample(batches, len(batches)):
            optimiser.zero_grad()
            _loss(batch, trainee.vectors(batch.questions + batch.texts), heads).backward()
            torch.nn.utils.clip_grad_norm_(parameters, 1.0)
            optimiser.step()
            schedule.step()


def _whole(store: Conversation) -> Batch:
    evidence, stale = (
        torch.tensor(
            [[turn.id in getattr(question, label) for turn in store.turns] for question in store.questions]
        )
        for label in ("evidence", "stale")
    )
    kinds, texts = [question.category for question in store.questions], [turn.content for turn in store.turns]
    return Batch(
        as_embedded(store, store.questions), kinds, texts, evidence, stale, any(t.at for t in store.turns)
    )


def _parts(store: Conversation, rng: random.Random) -> Iterator[Batch]:
    """A store too large for one batch: some questions, their evidence, and what keywords mistake for it."""
    owners, pieces = zip(
        *((t.id, piece) for t in store.turns for piece in split_pieces(t.content)), strict=True
    )
    owners, index = np.array(owners), BM25Retriever()
    index.add(np.arange(len(pieces)), texts=pieces)
    labelled = [question for question in store.questions if question.evidence]
    rng.shuffle(labelled)
    for start in range(0, len(labelled), PUBLIC_QUESTIONS):
        questions, chosen = labelled[start : start + PUBLIC_QUESTIONS], set()
        for question in questions:
            for id_ in rng.sample(question.evidence, min(len(question.evidence), 3)):
                own = np.flatnonzero(owners == id_)
                chosen.add(own[index.score(f"{question.text} {question.answer}", own).argmax()])
            mistaken = index.search(texts=[question.text], k=30).ids[0]
            mistaken = [at for at in mistaken.tolist() if at >= 0 and owners[at] not in question.evidence]
            chosen.update(rng.sample(mistaken, min(len(mistaken), 2)))
        rows = sorted(chosen)
        evidence = torch.tensor([[owners[at] in question.evidence for at in rows] for question in questions])
        texts = [pieces[at] for at in rows]
        yield Batch(
            as_embedded(store, questions), [""] * len(questions), texts, evidence, evidence & False, False
        )


def _loss(batch: Batch, vectors: torch.Tensor, heads: torch.nn.Linear) -> torch.Tensor:
    questions, texts = vectors.split([len(batch.questions), len(batch.texts)])
    kinds = {
        kind: torch.tensor([own == kind for own in batch.kinds])
        for kind in ("changed", "list", "past", "recent")
    }
    topical, changed = ~kinds["recent"], kinds["changed"] & batch.stale.any(1)
    cosines, evidence, stale = questions[topical] @ texts.T, batch.evidence[topical], batch.stale[topical]
    loss = _contrast(cosines, evidence, stale) + WEIGHTS["stale"] * _contrast(cosines, stale, evidence)
    loss += WEIGHTS["plain"] * sum(
        part.mean() for part in (1 - (vectors * batch.plain).sum(1)).split([len(questions), len(texts)])
    )
    if not changed.any():
        return loss
    outdated = texts[batch.stale[changed].float().argmax(1)]
    loss += WEIGHTS["link"] * _contrast(outdated @ texts.T, batch.evidence[changed], batch.stale[changed])
    logits = HEAD_SHARPNESS * vectors @ functional.normalize(heads.weight).T + heads.bias
    of_questions, of_texts = logits.split([len(questions), len(texts)])
    readings = [
        (of_texts[:, 0], batch.evidence[changed].any(0)),
        (of_questions[:, 2], kinds["list"]),
        (of_questions[:, 3], kinds["past"]),
    ]
    readings += [(of_texts[:, 1], (batch.evidence | batch.stale).any(0))] * batch.whole_store
    return loss + WEIGHTS["heads"] * sum(
        functional.binary_cross_entropy_with_logits(x, y.float()) for x, y in readings
    )


def _contrast(cosines: torch.Tensor, wanted: torch.Tensor, neutral: torch.Tensor) -> torch.Tensor:
    """Each wanted text against all that are neither wanted nor neutral. A longer list counts more."""
    logits = SHARPNESS * cosines
    others = logits.masked_fill(wanted | neutral, -1e4).logsumexp(1, keepdim=True)
    return (
        (functional.softplus(others - logits) * wanted).sum(1) / wanted.sum(1).clamp(min=1) ** 0.75
    ).mean()
