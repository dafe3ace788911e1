"""A fixed classifier for a target domain, trained on a source's data and a little of its own."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal, Self, get_args

import msgspec
import numpy as np
from scipy import special

from stream_mdl.adaptation.documents import Documents, Groups, vocabulary_of
from stream_mdl.compiled import Array
from stream_mdl.errors import Refused
from stream_mdl.inputs import Input, Label, event_of, inputs_of, lesson_of
from stream_mdl.learning import fead
from stream_mdl.learning.fead import EVENNESS
from stream_mdl.learning.logistic import PENALTY, Sample, scores
from stream_mdl.state import archive

Method = Literal["fead", "pooled", "easyadapt"]

# A group with no parts is one of these two.
POSTER_GROUPS: Groups = {"total": (), "frequent": ()}


class _About(msgspec.Struct):
    method: Method
    group_weights: dict[str, float]


class Fead:
    """An ensemble of logistic models, one for each group of features (Samdani and Yih, 2011).

    Inputs and labels are those of `Model`. A target's input with the label None tells only which
    features are frequent. The methods `pooled` and `easyadapt` are the poster's baselines.

    >>> books = [("a great story", True), ("a poor story", False)]
    >>> pans = [("a great pan", True), ("a poor pan", False)]
    >>> Fead.fit(books, pans).predict_many(["great handle", "poor handle"])
    [True, False]
    """

    def __init__(self, vocabulary: Array, model: Array, about: _About) -> None:
        self._vocabulary, self._model, self._about = vocabulary, model, about

    @property
    def group_weights(self) -> Mapping[str, float]:
        return self._about.group_weights

    @classmethod
    def fit(
        cls,
        source: Iterable[tuple[Input, Label]],
        target: Iterable[tuple[Input, Label]],
        *,
        groups: Groups = POSTER_GROUPS,
        method: Method = "fead",
        penalty: float = PENALTY,
        evenness: float = EVENNESS,
    ) -> Self:
        """`groups` maps each name to its parts, as `Documents` describes them."""
        documents = [
            Documents([event_of(x) if y is None else lesson_of(x, y) for x, y in pairs], groups)
            for pairs in (source, target)
        ]
        return cls.fit_documents(
            *documents, groups=groups, method=method, penalty=penalty, evenness=evenness
        )

    @classmethod
    def fit_documents(
        cls,
        source: Documents,
        target: Documents,
        *,
        groups: Groups,
        method: Method = "fead",
        penalty: float = PENALTY,
        evenness: float = EVENNESS,
    ) -> Self:
        if not (0 < penalty < np.inf and 0 <= evenness < np.inf):
            raise Refused("the penalty must be above 0, and the evenness 0 or more")
        if method not in get_args(Method):
            raise Refused(f"the method is one of {', '.join(get_args(Method))}")
        if not groups:
            raise Refused("FEAD needs at least one group of features")
        vocabulary = vocabulary_of(source, target)
        everything = target.sample(vocabulary)
        taught, tuning = source.sample(vocabulary).labelled(), everything.labelled()
        _require_both_labels(taught, "source")
        _require_both_labels(tuning, "target")

        def columns(name: str) -> Array:
            if groups[name]:
                members = np.concatenate([source.members(name), target.members(name)])
                if not len(members):
                    raise Refused(f"no feature of the data falls in the group {name!r}")
                return np.isin(vocabulary, members)
            if name not in POSTER_GROUPS:
                raise Refused(f"the group {name!r} names no parts, and is not total or frequent")
            return fead.frequent(taught, everything) if name == "frequent" else vocabulary >= 0

        if method == "fead":
            model, alpha = fead.fead(taught, tuning, list(map(columns, groups)), penalty, evenness)
            if not alpha.any():
                raise Refused(
                    "no group's model of the source does better than chance on the target's "
                    "labels; check that both use the labels alike"
                )
            weights = dict(zip(groups, alpha.tolist(), strict=True))
        else:
            baseline = {"pooled": fead.pooled, "easyadapt": fead.easy_adapt}[method]
            model, weights = baseline(taught, tuning, penalty), {}
        used = model[:-1] != 0
        return cls(vocabulary[used], model[np.append(used, True)], _About(method, weights))

    def save(self, path: str | os.PathLike[str]) -> None:
        archive.write(Path(path), self._about, {"hashes": self._vocabulary, "model": self._model})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        stored = archive.Archive(Path(path))
        try:
            about = msgspec.json.decode(stored.about, type=_About)
        except msgspec.ValidationError:
            raise Refused(f"{path} is not a FEAD model") from None
        return cls(stored["hashes"], stored["model"], about)

    def predict_many(self, xs: Iterable[Input]) -> list[bool]:
        return [p[True] > 0.5 for p in self.predict_proba_many(xs)]

    def predict_proba_many(self, xs: Iterable[Input]) -> list[dict[bool, float]]:
        positive = self.probabilities(Documents([event_of(x) for x in inputs_of(xs)]))
        return [{False: 1 - p, True: p} for p in positive.tolist()]

    def probabilities(self, documents: Documents) -> Array:
        matrix = documents.sample(self._vocabulary).matrix
        positive: Array = special.expit(scores(matrix, self._model))
        return positive


def _require_both_labels(sample: Sample, name: str) -> None:
    if len(np.unique(sample.labels[sample.weights > 0])) < 2:
        raise Refused(f"the {name} needs labelled events of both classes")
