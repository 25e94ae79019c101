"""blend's kernels against slow, obvious twins."""

import copy
from collections import defaultdict

import numpy as np
import pytest

from streamnb.core.simd import LANES
from streamnb.models.blend import tuning
from streamnb.models.blend.parts import trees
from streamnb.models.blend.parts.key_weights import SLOW, WEIGHT
from streamnb.models.blend.search.column_subsets import EXACT, GRAINS, measure
from streamnb.models.blend.workspace import KEYS, MIXED, MIXED_CALMLY, VOTES
from tests.engine.streams import answers, new_engine, resumed
from tests.models.blend.streams import Run, named


@pytest.fixture(scope="module")
def trained():
    """The window has wrapped, and the trees have been renewed."""
    random = np.random.default_rng(0)
    values = random.integers(6, size=(5000, 4))
    labels = (values[:, 0] // 2 + (values[:, 1] > 2) + (random.random(5000) < 0.1)) % 3
    return Run(named(values), labels, window=1500)


@pytest.fixture
def scored(trained):
    """A model whose work arrays describe one unlabelled row, and the answer to it."""
    engine = resumed(trained.engine)
    (answer,) = answers(engine, [{"x0": 1, "x1": 4, "x2": 0, "x3": 5}])
    return engine.learner.model, answer


def leaf_of(model, tree, codes):
    node = 1
    while node < trees.LEAVES:
        code = int(codes[model.trees.column[tree, node]])
        node = 2 * node + (int(model.trees.right[tree, node]) >> code & 1)
    return node - trees.LEAVES


def test_each_rows_score_is_the_sum_of_its_leaves(trained):
    model = trained.model
    live = np.arange(model.trees.retired, model.trees.grown) % tuning.TREE_COUNT
    assert model.trees.retired > 0
    for place in model.window.places(model.workspace.fresh_rows())[::50]:
        leaves = [leaf_of(model, tree, model.window.codes[place]) for tree in live]
        assert model.trees.leaf[live, place].tolist() == leaves
        assert model.trees.score[place] == pytest.approx(
            model.trees.weight[live, leaves].sum(axis=0), abs=1e-3
        )


def test_a_first_tree_takes_the_best_split_and_newton_steps(trained):
    model = copy.deepcopy(trained.model)
    while model.trees.retired < model.trees.grown:
        trees.retire_oldest(model.trees)
    model.grower.renew_oldest(model.workspace.active[:3], np.random.default_rng(0), resting=False)
    tree, places = model.trees.retired % tuning.TREE_COUNT, model.window.places(model.workspace.fresh_rows())
    prior = np.exp(model.workspace.latest_prior[:3])
    residual = np.eye(3)[model.window.label[places]] - prior / prior.sum()
    curvature, codes = np.abs(residual) * (1 - np.abs(residual)), model.window.codes[places]

    def worth(rows):
        return (residual[rows].sum(axis=0) ** 2).sum() / (curvature[rows].sum() + model.grower.penalty)

    splits = [(column, code) for column in model.workspace.active[:3] for code in range(1, 6)]
    column, code = max(
        splits, key=lambda at: worth(codes[:, at[0]] <= at[1]) + worth(codes[:, at[0]] > at[1])
    )
    assert (model.trees.column[tree, 1], model.trees.right[tree, 1]) == (column, -1 << code + 1)
    leaves = np.array([leaf_of(model, tree, row) for row in codes])
    for leaf in set(leaves.tolist()):
        step = residual[leaves == leaf].sum(axis=0) / (
            curvature[leaves == leaf].sum(axis=0) + model.grower.penalty
        )
        assert model.trees.weight[tree, leaf, :3] == pytest.approx(0.2 * np.clip(step, -3, 3), abs=2e-3)


def test_each_lane_holds_its_nearest_row(scored):
    near = scored[0].neighbours
    points = near.points.reshape(len(near.points), -1, len(near.distance))[:, 1:].astype(int)
    gaps = np.minimum(np.abs(points - near.query[:, None]), near.reach[:, None]).sum(axis=1)
    assert near.distance.tolist() == gaps.min(axis=0).tolist()
    assert near.distance.tolist() == gaps[near.block, np.arange(len(near.block))].tolist()


def test_the_prediction_is_the_two_mixers_applied_to_the_votes(scored):
    model, answer = scored
    terms, votes = model.terms, model.workspace.votes[0].reshape(VOTES, -1)
    inputs, cells = (
        terms.inputs.reshape(-1, LANES),
        terms.keys.table.rows[terms.keys.place[: terms.keys.count]],
    )
    assert votes[KEYS] == pytest.approx(cells.reshape(-1, 4, LANES)[:, 1 + WEIGHT].sum(axis=0), abs=1e-4)
    assert votes[MIXED] == pytest.approx(terms.mixer.weight @ inputs, abs=1e-3)
    assert votes[MIXED_CALMLY] == pytest.approx(terms.calm_weight @ inputs, abs=1e-3)
    odds = np.exp(votes[0] + model.final_mixer.mixer.weight @ votes)[:3]
    assert list(answer.probabilities.values()) == pytest.approx(odds / odds.sum(), abs=1e-4)


def test_a_keys_slow_counts_are_exact_until_it_has_seen_many_rows():
    values = np.random.default_rng(1).integers(5, size=(400, 2))
    records = [{"a": f"a{a}", "b": f"b{b}", "y": int(a > b)} for a, b in values.tolist()]
    engine = new_engine("blend")
    answers(engine, [*records, {"a": "a3", "b": "b1"}])
    terms = engine.learner.model.terms
    counts = terms.keys.table.rows[terms.keys.place[:3]].reshape(3, 4, LANES)[:, 1 + SLOW, :2]
    matches = [values[:, 0] == 3, values[:, 1] == 1, (values == [3, 1]).all(axis=1)]
    labels = (values[:, 0] > values[:, 1]).astype(int).astype(str)
    expected = [[np.sum(labels[rows] == label) for label in engine.classes] for rows in matches]
    assert sorted(counts.round(3).tolist()) == sorted(expected)


def test_fitness_is_the_z_score_of_predicting_each_row_from_earlier_ones(trained):
    model, targets = trained.model, np.random.default_rng(2).normal(size=(1400, LANES)).astype(np.float32)
    values = model.window.values[model.window.places(len(targets))]
    targets[:, 0] += values[:, 1] > 2
    targets[:, -1] = 0
    for columns in [1], [2], [1, 3]:
        earlier, agreements = defaultdict(list), []
        for row, target in zip(values, targets, strict=True):
            seen = earlier[tuple(row[columns])]
            agreements.append(sum(seen, 0 * target) @ target / (len(seen) + 4))
            seen.append(target)
        (fitness,) = measure(model.workspace, [[column * GRAINS + EXACT for column in columns]], targets)
        assert fitness == pytest.approx(sum(agreements) / np.linalg.norm(agreements), abs=0.3)


def test_an_explanation_holds_what_its_terms_added_to_the_log_odds():
    """With one column and few parts, the terms are few enough to be listed in full."""
    colours = np.random.default_rng(3).choice(["red", "green", "blue"], 500).tolist()
    records = [{"colour": colour, "y": "warm" if colour == "red" else "cool"} for colour in colours]
    off = dict.fromkeys(["trees", "neighbours", "network", "trend"], 0)
    engine = new_engine("blend", explain=True, parameters=off)
    *_, answer = answers(engine, [*records, {"colour": "blue"}])
    odds = np.log(answer.probabilities["cool"] / answer.probabilities["warm"])
    assert answer.terms[0][0] == "colour = blue"
    assert sum(weight for _, weight in answer.terms) == pytest.approx(odds, abs=0.3)
