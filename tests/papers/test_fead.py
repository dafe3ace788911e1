import json

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import optimize, sparse, stats

from stream_mdl import Model, Refused
from stream_mdl.adaptation.documents import Documents
from stream_mdl.adaptation.fead import Fead
from stream_mdl.cli import main
from stream_mdl.events import Event
from stream_mdl.learning import fead
from stream_mdl.learning.logistic import PENALTY as USUAL_PENALTY
from stream_mdl.learning.logistic import Sample, _sweep, logistic, scores, stack

PENALTY = 0.3
GROUPS = {"stable": ["features:stable_*"], "words": ["text"]}


def sample(seed, rows=40):
    """Its later columns are so sparse that many occur once or never."""
    chance = np.random.default_rng(seed)
    dense = chance.random((rows, 30)) * (chance.random((rows, 30)) < np.geomspace(0.7, 0.01, 30))
    labels = np.where(dense[:, 0] - dense[:, 1] + chance.normal(size=rows) / 3 > 0, 1, -1)
    return Sample(sparse.csr_array(dense), labels, chance.uniform(0.5, 2, rows))


def optimum(inputs, of, penalty, bounds=None):
    def loss(w):
        return of.weights @ np.logaddexp(0, -of.labels * (inputs @ w)) + penalty * w @ w / 2

    start = np.zeros(inputs.shape[1])
    return optimize.minimize(loss, start, method="SLSQP", bounds=bounds, tol=1e-12).x


def with_bias(of, group=1):
    return np.column_stack([of.matrix.toarray() * group, np.ones(len(of.labels))])


@pytest.mark.parametrize("seed", range(3))
def test_fead_is_the_posters_algorithm_solved_by_a_general_optimiser(seed):
    source, target = sample(seed), sample(seed + 10, rows=25)
    both, groups = stack(source, target), [np.arange(30) >= n for n in (0, 1, 2)]
    local = np.array([optimum(with_bias(source, group), source, PENALTY) for group in groups])
    alpha = optimum(with_bias(target) @ local.T, target, USUAL_PENALTY, [(0, None)] * 3)
    expected = alpha @ [optimum(with_bias(both, group), both, PENALTY) for group in groups]
    model, weights = fead.fead(source, target, groups, PENALTY, evenness=0)
    np.testing.assert_allclose(weights, alpha, atol=0.01)
    np.testing.assert_allclose(model, expected, atol=0.02)


def test_a_small_group_of_a_large_sample_is_solved_to_the_end():
    large, group = sample(0, rows=30_000), np.arange(30) < 2
    model, inputs = logistic(large, group), with_bias(large, group)
    pull = large.weights * large.labels / (1 + np.exp(large.labels * (inputs @ model)))
    assert np.abs(inputs.T @ pull - USUAL_PENALTY * model).max() < 1e-4 * large.weights.sum()


def text_like(rows):
    """Words of Zipf's law, a third of them chosen by the label, in rows of unit length."""
    chance = np.random.default_rng(0)
    labels, words = chance.choice([-1, 1], rows), chance.zipf(1.2, (rows, 60)) % (10 * rows)
    words[:, :20] = words[:, :20] // 2 * 2 + (labels[:, None] > 0)
    entries = np.full(words.size, 60**-0.5), (np.arange(words.size) // 60, words.ravel())
    matrix = sparse.csr_array(entries).sign() * 60**-0.5
    return Sample(matrix, labels, chance.choice([0, 1, 1, 3.0], rows))


@pytest.mark.parametrize("rows", [1000, 20_000])
def test_text_is_solved_in_few_passes_whatever_its_amount(rows, monkeypatch):
    text, visits = text_like(rows), []

    def counted(*arguments):
        visits.append(len(arguments[3]))
        return _sweep(*arguments)

    monkeypatch.setattr("stream_mdl.learning.logistic._sweep", counted)
    monkeypatch.delattr("stream_mdl.learning.logistic._newton")
    model = logistic(text)
    assert sum(visits) < 30 * rows
    exact = optimize.minimize(objective_of(text), model, method="L-BFGS-B", jac=True, tol=1e-12)
    assert objective_of(text)(model)[0] < exact.fun * (1 + 1e-4)


def objective_of(of):
    inputs = sparse.hstack([of.matrix, np.ones((len(of.labels), 1))], "csr")

    def objective(w):
        margins = of.labels * (inputs @ w)
        pull = of.weights * of.labels / (1 + np.exp(margins))
        loss = of.weights @ np.logaddexp(0, -margins) + USUAL_PENALTY * w @ w / 2
        return loss, USUAL_PENALTY * w - inputs.T @ pull

    return objective


def test_evenness_draws_the_groups_weights_together():
    models = [logistic(sample(0), np.arange(30) >= n, PENALTY) for n in (0, 2)]
    gaps = [np.ptp(fead.ensemble_weights(models, sample(1), pull)) for pull in (0, 30, 1e6)]
    assert gaps[0] > gaps[1] > 0.01 > gaps[2]


def test_easy_adapt_is_logistic_regression_on_three_copies():
    source, target = sample(0), sample(1)
    both = stack(source, target)
    x, is_target = both.matrix.toarray(), np.arange(80)[:, None] >= 40
    copies = np.hstack([x, x * ~is_target, x * is_target, np.ones((80, 1))])
    expected = (copies @ optimum(copies, both, PENALTY))[40:]
    model = fead.easy_adapt(source, target, PENALTY)
    np.testing.assert_allclose(scores(target.matrix, model), expected, atol=0.01)


def test_frequent_takes_the_most_informative_of_the_targets_common_features(monkeypatch):
    source, target = sample(0, rows=200)._replace(weights=np.ones(200)), sample(1)
    monkeypatch.setattr(fead, "FREQUENT_FEATURES", 5)

    def entropy(*columns):
        return stats.entropy(np.unique(columns, axis=1, return_counts=True)[1])

    present, labels = source.matrix.toarray().T > 0, source.labels
    information = np.array([entropy(x) + entropy(labels) - entropy(x, labels) for x in present])
    information[(target.matrix.toarray() > 0).sum(0) < 2] = -1
    assert set(np.flatnonzero(fead.frequent(source, target))) == set(np.argsort(-information)[:5])


def drifting(count, seed, words_hold):
    """In the source the words give the label away. In the target they mean nothing."""
    chance = np.random.default_rng(seed)
    for label in chance.random(count) < 0.5:
        word = label if words_hold else chance.random() < 0.5
        stable = label if chance.random() < 0.9 else not label
        yield {"text": f"word{word}", "features": {f"stable_{stable}": 1}}, bool(label)


def test_fead_trusts_the_group_that_survives_the_shift_and_beats_pooling(tmp_path):
    source, target = list(drifting(1000, 0, True)), list(drifting(60, 1, False))
    xs, ys = zip(*drifting(500, 2, False), strict=True)
    model = Fead.fit(source, target, groups=GROUPS)
    pooled = Fead.fit(source, target, method="pooled")
    assert model.group_weights["stable"] > 5 * model.group_weights["words"]
    assert np.equal(model.predict_many(xs), ys).mean() > 0.85
    assert np.equal(pooled.predict_many(xs), ys).mean() < 0.75
    model.save(tmp_path / "model")
    assert Fead.load(tmp_path / "model").predict_proba_many(xs) == model.predict_proba_many(xs)
    assert model.predict_many([]) == [] and len(model.predict_many(["", "unseen"])) == 2


def test_unlabelled_target_events_decide_what_is_frequent():
    source, target = [("good", 1), ("bad", -1)], [("good", 1), ("bad", -1)]
    options = {"groups": {"frequent": ()}}
    with pytest.raises(Refused, match="better than chance"):
        Fead.fit(source, target, **options)
    model = Fead.fit(source, [*target, ("good", None), ("bad", None)], **options)
    assert model.predict_many(["good", "bad"]) == [True, False]


def test_groups_follow_the_sections_of_mail():
    groups = {"who": ["sender"], "what": ["subject"]}
    first, second = (
        Documents([Event("a", email=f"From: a@b.example\nSubject: {subject}\n\nhi")], groups)
        for subject in ("one", "two")
    )
    assert set(first.members("who")) == set(second.members("who")) != set()
    assert set(first.members("what")).isdisjoint(second.members("what"))


def test_bad_training_data_and_files_are_refused(tmp_path):
    good = list(drifting(50, 0, True))
    for target, options, cause in (
        (good[:1], {}, "target needs labelled events of both classes"),
        ([(x, not y) for x, y in good], {}, "better than chance"),
        ([("text", "maybe")], {}, "the label must be"),
        (good, {"groups": {"x": ["sendr"]}}, "cannot hold 'sendr'"),
        (good, {"groups": {"x": ["sender"]}}, "falls in the group 'x'"),
        (good, {"groups": {"x": []}}, "names no parts"),
        (good, {"method": "feed"}, "one of fead, pooled"),
        (good, {"groups": {}}, "at least one group"),
        (good, {"penalty": float("nan")}, "above 0"),
    ):
        with pytest.raises(Refused, match=cause):
            Fead.fit(good, target, **options)
    with pytest.raises(Refused, match="give a list"):
        Fead.fit(good, good).predict_many("one text")
    Model(learner="single", memory="8MiB").save(tmp_path)
    with pytest.raises(Refused, match="not a FEAD model"):
        Fead.load(next(tmp_path.glob("*.snapshot")))


@pytest.mark.parametrize("target", [["--target", "new.jsonl"], ["new.jsonl", "--domain", "new"]])
def test_command_trains_saves_and_scores_as_the_class_does(tmp_path, monkeypatch, caplog, target):
    monkeypatch.chdir(tmp_path)
    data = {
        name: list(drifting(size, size, name == "old"))
        for name, size in (("old", 300), ("new", 60), ("test", 100))
    }
    for name, pairs in data.items():
        lines = (json.dumps({"domain": name, "label": y, **x}) + "\n" for x, y in pairs)
        (tmp_path / f"{name}.jsonl").write_text("".join(lines))

    def adapt(*arguments):
        return CliRunner().invoke(main, ["adapt", *arguments], catch_exceptions=False).stdout

    groups = ["--group", "stable=features:stable_*", "--group", "words=text"]
    adapt("--method", "fead", "old.jsonl", *target, *groups, "--out", "model")
    xs, ys = zip(*data["test"], strict=True)
    expected = Fead.fit(data["old"], data["new"], groups=GROUPS)
    lines = adapt("--score", "model", "test.jsonl", "--each").splitlines()
    probabilities = [p[True] for p in expected.predict_proba_many(xs)]
    assert [json.loads(line)["probability"] for line in lines] == pytest.approx(probabilities)
    summary = json.loads(adapt("--score", "model", "test.jsonl", "--json"))
    assert summary["errors"] == np.not_equal(expected.predict_many(xs), ys).sum()
    (tmp_path / "unlabelled.jsonl").write_text('{"text": "word"}')
    assert len(adapt("--score", "model", "unlabelled.jsonl", "--each").splitlines()) == 1
    assert not [record for record in caplog.records if record.levelname == "WARNING"]
