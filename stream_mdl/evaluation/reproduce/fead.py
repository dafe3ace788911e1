"""The two experiments of the FEAD poster."""

from collections.abc import Iterator, Sequence
from itertools import permutations
from statistics import fmean
from typing import Any

import msgspec
import numpy as np

from stream_mdl.adaptation.documents import Documents, vocabulary_of
from stream_mdl.adaptation.fead import Fead
from stream_mdl.compiled import Array
from stream_mdl.evaluation.reproduce.mdr import DEFAULT
from stream_mdl.evaluation.reproduce.trials import Bench, Reading, Trial
from stream_mdl.events import Event
from stream_mdl.learning import fead
from stream_mdl.learning.logistic import Sample, logistic, scores, stack

UNEVEN = "FEAD, evenness 0"
SOURCE_REVIEWS, TUNING_REVIEWS = 1600, 200
# The poster's 765,000 and 30,000 of 915,000 messages.
SOURCE_SHARE, TUNING_SHARE = 765 / 915, 30 / 915
FALSE_POSITIVE_RATES = (0.0, 0.2, 0.5, 1.0, 2.0, 5.0)
MAIL_GROUPS = {
    "content": ("subject", "text", "format", "link_hosts", "attachments"),
    "sender": ("sender", "received", "mailer"),
    "recipient": ("recipient",),
}
_METHODS: dict[str, dict[str, Any]] = {
    "Logistic regression": {"method": "pooled"},
    "EasyAdapt": {"method": "easyadapt"},
    "FEAD": {},
    UNEVEN: {"evenness": 0},
}


def sentiment(bench: Bench) -> Iterator[Reading]:
    """A target's reviews past the tuning ones are the test. Their words count for Frequent."""
    reviews = bench.reviews()
    documents = {name: Documents(events) for name, events in reviews.items()}
    vocabulary = vocabulary_of(*documents.values())
    samples = {name: documents[name].sample(vocabulary) for name in reviews}
    for seed in bench.seeds():
        chance, readings = np.random.default_rng(seed), []
        order = {name: chance.permutation(len(events)) for name, events in reviews.items()}
        taught = {name: samples[name].take(order[name][:SOURCE_REVIEWS]) for name in reviews}
        totals = {name: logistic(taught[name]) for name in reviews if not bench.only_default}
        for source, target in permutations(reviews, 2):
            tuning, test = np.split(order[target], [TUNING_REVIEWS])
            train = [reviews[source][at] for at in order[source][:SOURCE_REVIEWS]]
            train += [reviews[target][at] for at in tuning]
            trial = Trial(train, [reviews[target][at] for at in test])
            accuracy = {DEFAULT: 100 - trial.error(trial.trained({}))}
            if totals:
                accuracy |= _accuracies(
                    taught[source], totals[source], samples[target], tuning, test
                )
            pair = f"{source[0]}-{target[0]}".upper()
            readings += [Reading("fead", pair, *item) for item in accuracy.items()]
        yield from readings
        for method in accuracy:
            mean = fmean(reading.value for reading in readings if reading.column == method)
            yield Reading("fead", "Mean", method, mean)


def _accuracies(
    source: Sample, total: Array, target: Sample, tuning: Array, test: Array
) -> dict[str, float]:
    """FEAD's steps are taken one by one here, as most fits serve several columns."""
    labelled, tested = target.take(tuning), target.take(test)
    frequent, pooled = fead.frequent(source, target), fead.pooled(source, labelled)
    local = [total, logistic(source, frequent)]
    refitted = np.array([pooled, logistic(stack(source, labelled), frequent)])
    models = {
        "Logistic regression": pooled,
        "EasyAdapt": fead.easy_adapt(source, labelled),
        "FEAD": fead.ensemble_weights(local, labelled) @ refitted,
        UNEVEN: fead.ensemble_weights(local, labelled, evenness=0) @ refitted,
    }
    return {
        name: 100 * float(np.mean((scores(tested.matrix, model) > 0) == (tested.labels > 0)))
        for name, model in models.items()
    }


def spam(bench: Bench) -> Iterator[Reading]:
    """Spam caught at low rates of false positives. The split is by time, so there is one run."""
    bench.started()
    source, tuning, test = split_by_time(bench.mail())
    trial = Trial(source + tuning, test)
    default = trial.trained({})
    chances = {DEFAULT: default.predict(trial.work(default, for_test=True)).outcomes["probability"]}
    if not bench.only_default:
        documents = Documents(source, MAIL_GROUPS), Documents(tuning, MAIL_GROUPS)
        tested = Documents(test)
        for name, options in _METHODS.items():
            model = Fead.fit_documents(*documents, groups=MAIL_GROUPS, **options)
            chances[name] = model.probabilities(tested)
    is_spam = np.array([event.label == 1 for event in test])
    for name, score in chances.items():
        ham = np.sort(score[~is_spam])[::-1]
        for rate in FALSE_POSITIVE_RATES:
            caught = score[is_spam] > ham[int(len(ham) * rate / 100)]
            yield Reading("fead-spam", name, f"{rate:g}%", 100 * float(caught.mean()))


def split_by_time(mail: Sequence[Event]) -> tuple[list[Event], list[Event], list[Event]]:
    """Each class by its own clock: the corpus's ham and spam were collected at different times."""
    ranked = []
    for label in (1, -1):
        messages = [msgspec.structs.replace(e, domain="mail") for e in mail if e.label == label]
        ranked += [(at / len(messages), event) for at, event in enumerate(messages)]
    ordered = [event for _, event in sorted(ranked, key=lambda pair: pair[0])]
    first, second = (round(len(ordered) * s) for s in (SOURCE_SHARE, SOURCE_SHARE + TUNING_SHARE))
    return ordered[:first], ordered[first:second], ordered[second:]
