"""Each model's probabilities against its formula."""

import itertools
import math
import random
from collections import Counter

import numpy as np
import pytest
from scipy.stats import contingency
from sklearn.metrics import mutual_info_score
from sklearn.naive_bayes import CategoricalNB

from tests.engine.streams import answers, new_engine
from tests.models import twins
from tests.models.twins import COLUMNS, fitted, linked_records, matching, unlabelled, without

ROWS = linked_records(400)
PROBES = unlabelled([*linked_records(25, seed=1, blanks=0.15), dict.fromkeys(COLUMNS, "unseen")])
LABELS = ("same", "after", "before")


def check(engine, formula, rows=ROWS):
    for probe, answer in zip(PROBES, answers(engine, PROBES), strict=True):
        items = twins.known_items(rows, probe)
        expected = twins.normalised({label: formula(items, label) for label in LABELS})
        assert answer.probabilities == pytest.approx(expected, abs=1e-9)


def test_aode_equals_the_batch_model_of_its_window_at_every_row():
    records = linked_records(150)
    for row, answer in list(enumerate(answers(new_engine("aode", window=30), records)))[2:]:
        window, labels = records[max(row - 30, 0) : row], answer.probabilities
        items = twins.known_items(window, records[row])
        expected = {label: twins.aode(window, items, label, len(labels)) for label in labels}
        assert answer.probabilities == pytest.approx(twins.normalised(expected))


def test_tan_links_dependent_columns_and_fills_blanks_with_the_commonest_value():
    engine = fitted("tan", ROWS)
    parents = engine.describe()["details"]["parents"]
    edges = {frozenset([child, *above]) for child, above in parents.items()}
    assert len(edges) == len(COLUMNS) - 1
    assert edges >= {frozenset("ab"), frozenset("cd")}
    modes = {name: Counter(row[name] for row in ROWS).most_common(1)[0][0] for name in COLUMNS}
    filled = [{name: cell or modes[name] for name, cell in row.items()} for row in ROWS]
    tree = dict.fromkeys(COLUMNS, ()) | parents
    for probe, answer in zip(PROBES, answers(engine, PROBES), strict=True):
        items = without(modes, ["y"]) | twins.known_items(ROWS, probe)
        expected = {label: twins.network(filled, items, label, tree, 0.5) for label in LABELS}
        assert answer.probabilities == pytest.approx(twins.normalised(expected))


@pytest.mark.parametrize("model", ["esba", "rs", "ehs", "gnbc"])
def test_a_planned_network_scores_as_it_describes_itself(model):
    engine = fitted(model, ROWS)
    described = engine.describe()
    parents = described["details"].get("parents", {})
    assert bool(parents) == (model in ("esba", "ehs"))
    structure = dict.fromkeys(described["selected_attributes"], ()) | parents
    check(engine, lambda items, label: twins.network(ROWS, items, label, structure))


def test_rs_keeps_the_columns_of_strong_class_rules():
    engine = fitted("rs", ROWS, parameters={"support": 0.2, "confidence": 0.9})
    used = set()
    for (first, second), row, label in itertools.product(
        itertools.combinations(COLUMNS, 2), ROWS[:100], LABELS
    ):
        left = twins.present(matching(ROWS, {first: row[first], second: row[second]}), first, second)
        both = len(matching(left, {"y": label}))
        if both >= max(0.9 * len(left), 0.2 * len(matching(ROWS, {"y": label}))):
            used |= {first, second}
    assert set(engine.describe()["selected_attributes"]) == used != set(COLUMNS)


@pytest.mark.parametrize(("model", "share"), [("cc", 1), ("mi", 0), ("awi", 0.5)])
@pytest.mark.parametrize("rescale", [0, 1])
def test_weights_are_correlation_and_information(model, share, rescale):
    pairs = [[[row[key] for row in twins.present(ROWS, name)] for key in (name, "y")] for name in COLUMNS]
    information = np.array([mutual_info_score(*pair) for pair in pairs])
    correlation = np.array([contingency.association(contingency.crosstab(*pair).count) for pair in pairs])
    weights = share * correlation + (1 - share) * information / information.sum()
    weights = dict(zip(COLUMNS, weights / (weights.mean() if rescale else 1), strict=True))

    def formula(items, label):
        factors = (twins.chance(ROWS, name, items[name], {"y": label}) ** weights[name] for name in items)
        return twins.prior(ROWS, label) * math.prod(factors)

    check(fitted(model, ROWS, parameters={"rescale": rescale}), formula)


def summed_patterns(patterns, items, label, one_dependence):
    total = 0
    for pattern in patterns:
        rest, given = without(items, pattern), {"y": label}
        remainder = twins.independent(ROWS, rest, given)
        if one_dependence and rest:
            remainder = sum(
                twins.chance(ROWS, name, cell, given)
                * twins.independent(ROWS, without(rest, [name]), given | {name: cell})
                for name, cell in rest.items()
            ) / len(rest)
        total += twins.block_chance(ROWS, pattern, label) * remainder
    return twins.prior(ROWS, label) * total


def chained_blocks(blocks, items, label):
    product, covered = twins.prior(ROWS, label), {}
    for block in blocks:
        shared = {name: cell for name, cell in block.items() if name in covered}
        product *= twins.block_chance(ROWS, block, label) / twins.block_chance(ROWS, shared, label)
        covered |= block
    return product * twins.independent(ROWS, without(items, covered), {"y": label})


@pytest.mark.parametrize("name", ["nbsp", "aodsp", "bcep"])
def test_selective_patterns_score_a_row_or_leave_it_to_the_base_model(name):
    engine = fitted(name, ROWS, parameters={"support": 0.05, "opposing_support": 0.02})
    patterns = [twins.items_of(engine.learner.model, cells) for cells in engine.learner.model.cells]
    matches = set()

    def formula(items, label):
        found = [pattern for pattern in patterns if pattern.items() <= items.items()]
        matches.add(min(len(found), 2))
        if not found and name == "aodsp":
            return twins.aode(ROWS, items, label, len(LABELS))
        if not found or name == "bcep":
            return chained_blocks(found, items, label)
        return summed_patterns(found, items, label, name == "aodsp")

    check(engine, formula)
    assert matches == {0, 1, 2}


def greedy_blocks(items, label, emerging):
    own_rows = matching(ROWS, {"y": label})

    def strength(block, least_growth=0):
        own = len(matching(own_rows, block))
        others = (len(matching(ROWS, block)) - own + 0.5) / (len(ROWS) - len(own_rows) + 1)
        growth = (own + 0.5) / (len(own_rows) + 1) / others
        return own * growth / (growth + 1) if growth >= least_growth else 0

    def merit(block, item):
        if len(matching(own_rows, block | item)) < max(0.01 * len(own_rows), 2):
            return 0
        if not block:
            return strength(item) if emerging else len(matching(own_rows, item))
        if emerging:
            return strength(block | item, 2)
        has = ([part.items() <= row.items() for row in own_rows] for part in (block, item))
        return len(own_rows) * mutual_info_score(*has) - math.log(len(own_rows)) / 2

    blocks, block = [], {}
    while True:
        merits = {name: merit(block, {name: cell}) for name, cell in items.items() if len(block) < 4}
        if max(merits.values(), default=0) > 0:
            best = max(merits, key=merits.get)
            block, items = block | {best: items[best]}, without(items, [best])
        elif block:
            blocks, block = [*blocks, block], {}
        else:
            return [block for block in blocks if len(block) > 1]


@pytest.mark.parametrize("model", ["epds", "pbds"])
def test_lazy_patterns_average_the_covers_of_the_two_likeliest_classes(model):
    def formula(items, label):
        rivals = sorted(LABELS, key=lambda other: chained_blocks([], items, other))[-2:]
        covers = (greedy_blocks(items, rival, model == "epds") for rival in rivals)
        return math.prod(chained_blocks(blocks, items, label) for blocks in covers) ** 0.5

    check(fitted(model, ROWS), formula)


def test_boosting_makes_the_errors_of_adaboost_on_scikit_learns_naive_bayes():
    records = [row | {"y": row["y"] == "after"} for row in linked_records(400, blanks=0)]
    table = np.array(
        [np.unique([row[name] for row in records], return_inverse=True)[1] for name in COLUMNS]
    ).T
    truth, weights, errors, votes = np.array([row["y"] for row in records]), np.ones(400), [], 0
    for _ in range(3):
        priors = (np.bincount(truth, weights) + 1) / 402
        member = CategoricalNB(class_prior=priors).fit(table, truth, weights)
        wrong = member.predict(table) != truth
        errors.append(weights[wrong].sum() / 400)
        votes += math.log(1 / errors[-1] - 1) * member.predict_proba(table)[:, 1]
        weights /= 2 * np.where(wrong, errors[-1], 1 - errors[-1])
    engine = fitted("boosted", records, parameters={"rounds": 3})
    assert engine.describe()["details"]["weighted_errors"] == pytest.approx(errors)
    served = [answer.probabilities for answer in answers(engine, unlabelled(records))]
    assert [math.log(each["True"] / each["False"]) for each in served] == pytest.approx(
        2 * votes - sum(math.log(1 / error - 1) for error in errors)
    )


@pytest.mark.parametrize("model", ["nbsp", "aodsp", "bcep"])
def test_patterns_serve_only_where_they_help(model):
    def lines(board):
        return any(len({board[name] for name in line}) == 1 for line in ("abc", "cde"))

    boards = [dict(zip(COLUMNS, cells, strict=True)) for cells in itertools.product("uvw", repeat=5)] * 2
    engine = fitted(model, [board | {"y": lines(board)} for board in boards])
    assert all(
        answer.prediction == str(lines(board))
        for board, answer in zip(boards, answers(engine, boards), strict=True)
    )

    # Where the columns are independent, patterns pass their trial only by chance.
    rng, fallbacks = random.Random(0), 0
    for _ in range(6):
        rows = [
            {name: rng.choice(f"uvw{y}") for name in COLUMNS} | {"y": y} for y in rng.choices("uv", k=400)
        ]
        own, base = (
            [answer.probabilities["u"] for answer in answers(fitted(name, rows), boards)]
            for name in (model, "aode" if model == "aodsp" else "nb")
        )
        fallbacks += own == pytest.approx(base)
    assert fallbacks >= 4
