"""The keys of text, arrays and codes, and telling free text from other columns."""

import random
import re
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb.core import limits
from streamnb.core.batch import Batch
from streamnb.core.cells import type_cells
from streamnb.core.kernel import kernel
from streamnb.models.encoding.encoded_rows import EncodedRows
from streamnb.models.encoding.tokens import LETTERS, WORD, WORD_PAIR, Keys, extract
from tests.engine.streams import answers, new_engine
from tests.support import make_batch


@kernel
def _extract(keys: Keys, batch: Batch, rows: EncodedRows) -> None:
    extract(keys, batch, rows, 0, True)


def keys_of(record, kind=WORD, rich=False):
    """Each key of one kind, with the text that it stands for."""
    batch, rows, keys = make_batch([record]), EncodedRows(), Keys(rich)
    type_cells(batch)
    last_cells = list({column: cell for cell, column in enumerate(batch.column.tolist())}.values())
    rows.resize(len(last_cells), 1)
    rows.keyed_count[0], rows.keyed_cell[0] = len(last_cells), last_cells
    _extract(keys, batch, rows)
    return [
        (int(keys.key[index]), batch.text[keys.start[index] : keys.end[index]].tobytes().decode())
        for index in range(keys.count)
        if keys.kind[index] == kind
    ]


def pieces(text, kind=WORD, rich=False):
    return [piece for _, piece in keys_of({"x": text}, kind, rich)]


def hashes(value, column="x"):
    return [key for key, _ in keys_of({column: value})]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Win £5, now!", "Win £ 5 now !"),
        ("Größe café naïve", "Größe café naïve"),
        ("Привет, мир", "Привет мир"),
        ("مرحبا، بالعالم", "مرحبا بالعالم"),
        ("नमस्ते दुनिया।", "नमस्ते दुनिया"),
        ("안녕하세요 세계", "안녕하세요 세계"),
        ("免费，领iPhone。", "免 费 领 iPhone"),
        ("ok👍🎉 ❤️", "ok 👍 🎉 ❤"),
        ("Tiếng Việt ﬁne", "Tiếng Việt ﬁne"),
        ("ｆｒｅｅ 𝐜𝐚𝐬𝐡", "ｆｒｅｅ 𝐜𝐚𝐬𝐡"),
        ("... — ”", ""),
    ],
)
def test_words_in_any_script(text, words):
    assert pieces(text) == words.split()


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.text("abAB éÉжЖ,.!-\n", min_size=1))
def test_words_equal_those_of_a_regular_expression(text):
    keys = keys_of({"x": text})
    assert [piece for _, piece in keys] == re.findall(r"\w+|!", text)
    assert len({key for key, _ in keys}) == len({piece.lower() for _, piece in keys})


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.text(min_size=1), st.sampled_from([WORD, WORD_PAIR, LETTERS]))
def test_every_key_is_a_whole_piece_of_any_text(text, kind):
    assert all(piece and piece in text for piece in pieces(text, kind, rich=True))


def test_styled_letters_are_the_plain_ones():
    assert hashes("ＦＲＥＥ 𝐜𝐚𝐬𝐡 ５x") == hashes("free cash 5x")


def test_scripts_without_spaces_get_pairs_of_characters():
    assert pieces("免费领取 free cash", WORD_PAIR) == ["免费", "费领", "领取"]
    assert pieces("ฟรี", WORD_PAIR) == ["ฟร", "รี"]


def test_rich_keys_add_pairs_of_words_and_runs_of_letters():
    assert pieces("top up card", WORD_PAIR, rich=True) == ["top", "top up", "up card"]
    runs = [
        {key for key, _ in keys_of({"x": word}, LETTERS, rich=True)}
        for word in ("refund", "refunded", "card")
    ]
    assert (len(runs[0] & runs[1]), len(runs[0] & runs[2])) == (4, 0)


def test_long_numbers_share_a_key_by_their_length():
    first, second, shorter = (set(hashes(f"call {number}")[1:]) for number in (800123456, 900654321, 80012))
    assert (len(first & second), len(first & shorter)) == (1, 0)


def test_an_array_is_a_set_and_each_column_has_keys_of_its_own():
    assert hashes(["b c", "a", "b c", 1, ""]) == hashes(["1.0", "a", "b c"])
    assert len(hashes(["b c", "a"])) == 2
    assert not set(hashes("a b")) & set(hashes("a b", column="other"))


@pytest.mark.parametrize("unit", ["word ", "汉", "😀", "é"])
def test_a_megabyte_cell_is_cut_short_and_leaves_room_for_the_next(unit):
    keys = keys_of({"a": "x" + unit * (1 << 20), "b": "last words"}, rich=True)
    assert len(keys) <= limits.KEYS_PER_ROW
    assert [piece for _, piece in keys[-2:]] == ["last", "words"]


def kind_of(make_value, rows=600, **settings):
    rng, engine = random.Random(0), new_engine(**settings)
    answers(engine, [{"x": make_value(rng), "y": rng.choice("ab")} for _ in range(rows)])
    return engine.describe()["columns"]["x"]


def sentence(rng, words=6):
    return " ".join("".join(rng.choices("etaoinshr", k=4)) for _ in range(words))


@pytest.mark.parametrize(
    ("make_value", "kind"),
    [
        (sentence, "text"),
        (lambda rng: sentence(rng, 2), "text"),
        (lambda rng: "".join(rng.choices("免费领取今天开会明晚吃饭", k=9)), "text"),
        (lambda rng: "".join(rng.choices("😀🎉👍💰🔥😭🙏💔", k=6)), "text"),
        (lambda rng: rng.choice([None, "ok", sentence(rng)]), "text"),
        (lambda rng: rng.sample("abcdef", 2), "text"),
        (lambda rng: rng.choice(["New York", "Rio de Janeiro", "Isle of Man", "Oslo"]), "category"),
        (lambda rng: str(uuid.UUID(int=rng.getrandbits(128))), "code"),
        (lambda rng: f"2026-03-{rng.randrange(1, 29):02} 10:{rng.randrange(60):02}:00 UTC", "code"),
        (lambda rng: f"2026-03-{rng.randrange(1, 29):02}", "number"),
    ],
)
def test_free_text_is_recognised(make_value, kind):
    assert kind_of(make_value) == kind


def test_options_force_and_forbid_text():
    assert kind_of(lambda rng: rng.choice(["red", "blue"]), text=("X",)) == "text"
    assert kind_of(sentence, categorical=("x",)) == "code"
    assert kind_of(lambda rng: rng.randrange(20), categorical=("x",)) == "category"
