"""A model for a new domain from the classifiers of known ones, with none of their data."""

import logging
from collections.abc import Collection, Sequence

import msgspec
import numpy as np

from stream_mdl.compiled import Array
from stream_mdl.errors import Refused
from stream_mdl.events import Event, check
from stream_mdl.learning import own
from stream_mdl.learning.domains import STRANGER
from stream_mdl.learning.paper.kernel import WEIGHT
from stream_mdl.learning.paper.recipe import recipe_for, takes_counts
from stream_mdl.learning.paper.sources import OWN, SUMS, Classifiers, How, add_classifiers, combined
from stream_mdl.learning.parameters import Parameters
from stream_mdl.model import Model
from stream_mdl.pipeline import Pipeline
from stream_mdl.settings import Combination, ModelSettings, Weighting

logger = logging.getLogger(__name__)


def adapt(
    models: Sequence[Model],
    sources: Collection[str] = (),
    *,
    domain: str | None = None,
    combination: Combination = "l2",
    weighting: Weighting = "variance",
) -> Model:
    """Section 6 of the MDR paper. With no `sources`, every domain that has had a label is one.

    The paper's learners give a `single` model, which serves any domain. The default learner keeps
    its shared tables, and gives the combination to the new `domain`.

    >>> known = Model(learner="separate", memory="16MiB")
    >>> known.learn_one({"domain": "books", "text": "gripping"}, "positive")
    >>> known.learn_one({"domain": "pans", "text": "sturdy"}, "positive")
    >>> adapt([known]).predict_many(["gripping", "sturdy"])
    [True, True]
    """
    how = how_to_combine(combination, weighting)
    chosen = _source_rows([model.pipeline for model in models], sources)
    if all(pipeline.settings.learner != "mdr" for pipeline, _ in chosen):
        return Model(_as_single(chosen, how))
    if len(chosen) > 1:
        raise Refused(
            "the default learner adapts from one state, as the groups of two do not correspond; "
            "train one model on all the sources, or several with --learner separate"
        )
    if domain is None:
        raise Refused("the default learner needs the name of the new domain (--domain)")
    return Model(_with_newcomer(*chosen[0], domain, how))


def how_to_combine(combination: Combination, weighting: Weighting) -> How:
    if combination not in ("l2", "kl") or weighting not in ("uniform", "variance"):
        raise Refused("the combination is l2 or kl, and the weighting uniform or variance")
    return How(combination == "kl", weighting == "variance")


def _source_rows(
    pipelines: Sequence[Pipeline], names: Collection[str]
) -> list[tuple[Pipeline, Array]]:
    chosen, missing = [], set(names)
    for pipeline in pipelines:
        domains = pipeline.parameters.domains
        found = {name: row for name in names if (row := domains.row(name)) != STRANGER}
        missing -= found.keys()
        taught = np.flatnonzero(domains.living & (domains.common["labelled"] > 0))
        rows = np.array(list(found.values()), np.int64) if names else taught
        if len(rows):
            chosen.append((pipeline, rows))
    if missing:
        raise Refused(f"no state has the source domain {min(missing)!r}")
    if not chosen:
        raise Refused("no state has a domain that has had a label")
    return chosen


def _own_entries(parameters: Parameters, rows: Array) -> tuple[Array, Array, Array]:
    """The entries of these domains, each one's row, and each one's feature hash."""
    entries, common = parameters.own.arrays.entries, parameters.domains.common
    entries = entries.compress(entries["key"] > 0)
    owners, hashes = own.features_of(entries["key"], common["identity"])
    wanted = np.isin(owners, rows, kind="table")
    return entries.compress(wanted), owners[wanted], hashes[wanted]


def _placed(entries: Array, owners: Array, places: Array, groups: Array) -> Array:
    """Own weights that share a place add up, as they would have in a hashed table."""
    keys, slots = np.unique(owners << 32 | places, return_inverse=True)
    placed = np.zeros(len(keys), OWN)
    placed["row"], placed["place"] = np.divmod(keys, 1 << 32)
    placed["group"] = groups[placed["row"]]
    for field in ("mean", "gain"):
        placed[field] = np.bincount(slots, entries[field], len(keys))
    return placed


def classifiers_of(pipeline: Pipeline, rows: Array, hash_bits: int) -> Classifiers:
    """For a model of one of the paper's learners."""
    parameters = pipeline.parameters
    groups, weights = parameters.domains.common["group"], parameters.learner.shared["weights"]
    entries, owners, hashes = _own_entries(parameters, rows)
    return Classifiers(
        recipe_for(pipeline.settings),
        weights,
        np.bincount(groups[rows], minlength=weights.shape[1]),
        _placed(entries, owners, hashes >> 32 - hash_bits, groups),
    )


def single_from(like: Pipeline, sums: Array) -> Pipeline:
    settings = ModelSettings(
        learner="single",
        hash_bits=len(sums).bit_length() - 1,
        inputs="counts" if takes_counts(like.settings) else "presence",
        phi=like.settings.phi,
        eta=like.settings.eta,
    )
    pipeline = Pipeline(settings, msgspec.structs.replace(like.policy, domain_thresholds={}))
    pipeline.parameters.learner.shared["weights"][:, 0] = combined(sums)
    return pipeline


def _as_single(chosen: Sequence[tuple[Pipeline, Array]], how: How) -> Pipeline:
    if len({takes_counts(pipeline.settings) for pipeline, _ in chosen}) > 1:
        raise Refused("some states learned from counts and some from presence (--inputs)")
    widest = max((pipeline for pipeline, _ in chosen), key=lambda p: p.settings.hash_bits or 0)
    bits = widest.settings.hash_bits or 0
    sums = np.zeros(1 << bits, SUMS)
    for pipeline, rows in chosen:
        with pipeline.lock:
            add_classifiers(sums, classifiers_of(pipeline, rows, bits), how)
    return single_from(widest, sums)


def _with_newcomer(source: Pipeline, rows: Array, name: str, how: How) -> Pipeline:
    """The newcomer joins the sources' largest group, with the mean state of those in it."""
    old = source.parameters.domains
    group = np.bincount(old.common["group"][rows]).argmax()
    alike = rows[old.common["group"][rows] == group]
    if len(alike) < len(rows):
        logger.warning("left out %d source(s) outside group %d", len(rows) - len(alike), group)
    settings = msgspec.structs.replace(source.settings, known_groups={})
    pipeline = Pipeline(settings, msgspec.structs.replace(source.policy, domain_thresholds={}))
    events, rejections = check([Event(domain=name, pause=False)])  # an order that only admits it
    if rejections:
        raise Refused(rejections[0].detail)
    pipeline.learn(pipeline.prepare(events))
    parameters = pipeline.parameters
    new, row = parameters.domains, parameters.domains.row(name)
    with source.lock:
        for table, array in source.parameters.learner.shared.items():
            parameters.learner.shared[table][...] = array
        new.common["group"][row] = group
        new.arrays.per_group[row] = old.arrays.per_group[alike].mean(0)
        for field in new.arrays.state.dtype.names or ():
            if (values := old.arrays.state[field][alike]).dtype.kind == "f":  # not its counters
                new.arrays.state[field][row] = values.mean(0)
        hashes, weights = _combined_own(source.parameters, alike, how)
    entries = np.zeros(len(hashes), own.ENTRY)
    entries["mean"], entries["gain"] = weights["mean"], weights["gain"]
    own.fill_keys(entries, row, new.common["identity"][row], hashes)
    parameters.own.absorb(entries, np.arange(new.rows, dtype=np.uint32), new.living)
    return pipeline


def _combined_own(parameters: Parameters, rows: Array, how: How) -> tuple[Array, Array]:
    entries, owners, hashes = _own_entries(parameters, rows)
    features, places = np.unique(hashes, return_inverse=True)
    classifiers = Classifiers(
        recipe_for(ModelSettings(learner="separate")),
        np.zeros((1, 1), WEIGHT),
        np.array([len(rows)]),
        _placed(entries, owners, places, np.zeros(parameters.domains.rows, np.int64)),
    )
    sums = np.zeros(len(features), SUMS)
    add_classifiers(sums, classifiers, how)
    return features, combined(sums)
