import csv
import math
import random
from collections import Counter

import pytest

from streamnb.core import limits
from streamnb.models.shared.multinomial import SMOOTHING
from streamnb.storage.codec import encode_snapshot
from tests.engine.streams import answers, new_engine, resumed, warnings_of
from tests.support import json_lines, run_command

WORDS = [first + second for first in "bcdfgh" for second in "aeiou"]


def tokens(record, column):
    cell = record.get(column) or []
    return cell.split() if isinstance(cell, str) else sorted(set(cell))


def slow_bayes(past, window, record, categories, keyed=()):
    """Laplace's estimates on the window, times a multinomial per keyed column on all the past."""
    live, scores = past[-window:], {row["y"]: 0.0 for row in past}
    for label in scores:
        own = [row for row in live if row["y"] == label]
        scores[label] += math.log(len(own) + 1)
        for column in categories:
            values = {row[column] for row in live} - {None}
            if record[column] in values:
                cells = [row[column] for row in own if row[column] is not None]
                scores[label] += math.log((cells.count(record[column]) + 1) / (len(cells) + len(values)))
    for column in keyed:
        seen = Counter((token, row["y"]) for row in past for token in tokens(row, column))
        totals = Counter(label for _, label in seen.elements())
        for label in scores:
            for token in tokens(record, column) if totals else []:
                floor = SMOOTHING * len(scores) / totals.total()
                scores[label] += math.log(seen[token, label] / max(totals[label], 1) + floor)
    odds = {label: math.exp(score - max(scores.values())) for label, score in scores.items()}
    return {label: chance / sum(odds.values()) for label, chance in odds.items()}


@pytest.mark.parametrize(("width", "classes", "length"), [(2, 2, 6), (30, 3, 60), (1, 9, 3)])
def test_every_row_equals_the_slow_twin(width, classes, length):
    rng, categories, records = random.Random(width), [f"c{column}" for column in range(width)], []
    for _ in range(150):
        label = rng.randrange(classes)
        record = {name: rng.choice(["u", "v", "w", None, "uvw"[label % 3]]) for name in categories}
        note = " ".join(rng.choices(WORDS[label : label + 20], k=rng.randrange(length)))
        records.append(record | {"note": note, "tags": rng.choices(WORDS[:5], k=label % 3), "y": f"k{label}"})
    served = answers(new_engine(window=50, text=("note",)), records)
    for row in range(1, len(records)):
        expected = slow_bayes(records[:row], 50, records[row], categories, ("note", "tags"))
        assert served[row].probabilities == pytest.approx(expected, rel=1e-6)


def test_a_category_that_first_looked_like_text_is_counted_in_full():
    rng, names = random.Random(0), ["paid back in time", "no credit taken", "delayed in past", "critical"]
    records = [{"history": rng.choice(names), "y": rng.choice("ab")} for _ in range(200)]
    last = answers(new_engine(), records)[-1]
    assert last.probabilities == pytest.approx(slow_bayes(records[:-1], 200, records[-1], ["history"]))


def messages(count, spam, ham, seed=0, separator=" "):
    rng = random.Random(seed)
    labels = rng.choices(["spam", "ham"], [1, 3], k=count)
    return [{"note": separator.join(rng.choices(spam if y == "spam" else ham, k=7)), "y": y} for y in labels]


def accuracy(engine, records, last):
    pairs = zip(answers(engine, records)[-last:], records[-last:], strict=True)
    return sum(answer.prediction == record["y"] for answer, record in pairs) / last


@pytest.mark.parametrize(
    ("spam", "ham", "separator"),
    [
        (["free", "prize", "call", "the"], ["lunch", "today", "call", "the"], " "),
        (["免费", "中奖", "电话", "我们"], ["午饭", "今天", "电话", "我们"], ""),
        ("💰🎁🔥👍", "😀🙏🔥👍", ""),
    ],
)
def test_text_teaches_with_no_option(spam, ham, separator):
    assert accuracy(new_engine(), messages(400, spam, ham, separator=separator), 300) > 0.97


def test_a_threshold_through_the_command(tmp_path):
    records, output = messages(400, WORDS[:9], WORDS[1:10]), tmp_path / "scores.csv"
    options = "--model", "nb", "--positive", "spam", "--threshold", 0.1, "--output", output
    assert run_command("run", *options, stdin=json_lines(records)).returncode == 0
    rows = list(csv.DictReader(output.read_text().splitlines()))[50:]
    assert all((row["prediction"] == "spam") == (float(row["score"]) >= 0.1) for row in rows)
    assert any(0.1 < float(row["score"]) < 0.5 for row in rows)


def test_evidence_names_words_elements_and_codes():
    records = [
        {"note": f"{word} is what we say", "tags": [tag], "shop": f"s{row % 400}", "y": word}
        for row, (word, tag) in enumerate([("Prize", "new"), ("lunch", "old")] * 2000)
    ]
    engine = new_engine(explain=True)
    answers(engine, records)
    once, twice = answers(
        engine, [{"note": note, "tags": ["new"], "shop": "s398"} for note in ("prize", "prize x PRIZE")]
    )
    assert (
        dict(once.terms).keys()
        == dict(twice.terms).keys()
        == {"note has prize", "tags has new", "shop = s398"}
    )
    assert dict(twice.terms)["note has prize"] == pytest.approx(2 * dict(once.terms)["note has prize"])
    odds = once.probabilities["Prize"] / once.probabilities["lunch"]
    assert sum(dict(once.terms).values()) == pytest.approx(math.log(odds))


def test_codes_beyond_the_dictionary_teach_and_outlive_the_window():
    rng = random.Random(0)
    shops = [rng.randrange(8 * limits.VALUES_PER_COLUMN) for _ in range(20_000)]
    records = [{"shop": shop, "y": shop * shop // 7 % 2} for shop in shops]
    records = [record | {"y": "ab"[record["y"]]} for record in records]
    assert accuracy(new_engine(window=3000, categorical=("shop",)), records, 2000) > 0.95


def test_a_column_that_never_repeats_changes_no_prediction_and_is_named():
    records = [
        {"size": row % 7, **record} for row, record in enumerate(messages(3000, WORDS[:9], WORDS[3:12]))
    ]
    noisy = [record | {"session": f"s{row}x"} for row, record in enumerate(records)]
    plain, served = answers(new_engine(), records), answers(new_engine(), noisy)
    assert [a.probabilities["spam"] for a in served[50:]] == pytest.approx(
        [a.probabilities["spam"] for a in plain[50:]]
    )
    assert any("'session' has a new value" in warning for warning in warnings_of(new_engine(), noisy))


def test_fresh_tokens_in_every_row_cost_bounded_memory_and_no_accuracy(monkeypatch):
    monkeypatch.setattr("streamnb.models.shared.key_table._MOST_BYTES", 1 << 17)
    rng, engine, sizes = random.Random(0), new_engine(window=200), []
    for seed in range(3):
        records = messages(3000, WORDS[:9], WORDS[6:15], seed)
        for record in records:
            record["note"] += "".join(" " + "".join(rng.choices("abcdefgh", k=12)) for _ in range(3))
        assert accuracy(engine, records, 1000) > 0.98
        sizes.append(len(encode_snapshot(engine.snapshot())))
    assert sizes[-1] < 1.1 * sizes[0]


def test_huge_and_empty_text_get_ordinary_answers():
    engine = new_engine()
    answers(engine, messages(100, WORDS[:9], WORDS[9:18]))
    huge = {"note": f"{WORDS[0]} " * 400_000}
    served = answers(engine, [huge | {"y": "spam"}, huge, {"note": ""}, {"note": "…"}, {}])
    assert served[0].probabilities["spam"] == 1
    assert sum(served[1].probabilities.values()) == pytest.approx(1)
    assert served[2].probabilities == served[4].probabilities == pytest.approx(served[3].probabilities)


def test_words_that_change_sides_are_followed():
    engine = new_engine(window=100)
    answers(engine, messages(30_000, WORDS[:9], WORDS[9:18]))
    assert accuracy(engine, messages(12_000, WORDS[9:18], WORDS[:9]), 500) > 0.97


def test_the_table_grows_at_the_same_row_however_the_input_is_cut_or_resumed():
    rng = random.Random(0)
    vocabulary = ["".join(rng.choices("abcdefgh", k=6)) for _ in range(6000)]
    records = messages(1200, vocabulary[:4000], vocabulary[2000:])
    engine = new_engine()
    served = answers(engine, records[:500], range(0, 500, 7))
    served += answers(resumed(engine), records[500:], range(0, 700, 111), first=500)
    assert served == answers(new_engine(), records)


@pytest.mark.parametrize("model", ["nb", "blend"])
def test_hundreds_of_classes(model):
    rng, records = random.Random(0), []
    for _ in range(5000):
        label = rng.randrange(300)
        note = [f"{WORDS[label // 30]}{rng.choice('xz')}{WORDS[label % 30]}" for _ in range(3)]
        records.append(
            {
                "note": " ".join(note + rng.choices(WORDS, k=2)),
                "size": label + rng.gauss(0, 20),
                "y": f"k{label}",
            }
        )
    engine = new_engine(model)
    assert accuracy(engine, records, 1000) > 0.9
    assert len(engine.classes) == 300
