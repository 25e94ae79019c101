"""A user's program: `python_user.py begin|continue KIND`, with labelled JSON lines on stdin."""

import json
import pickle
import sys
from pathlib import Path

from streamnb import Classifier

LABELS = {
    "bool": {"low": False, "high": True, "late": True},
    "int": {"low": 0, "high": 1, "late": -7},
    "resaved": {"low": "low", "high": "high", "late": "late"},
    # Only a pickle keeps a label of any type.
    "pickle": {"low": ("low", 1), "high": 2.5, "late": "late"},
}
PICKLE = Path("model.pickle")


def begin(kind, rows):
    chosen = {"positive": 2.5, "threshold": 0.2} if kind == "pickle" else {}
    model = Classifier("nb", window=150, seed=3, ignore=["extra"], categorical=["shop"], **chosen)
    for x, y in rows:
        model.predict_one(x)
        model.learn_one(x, y)
    if kind == "pickle":
        PICKLE.write_bytes(pickle.dumps(model))
    else:
        model.save("state")
    if kind == "resaved":
        Classifier.load("state").save("state")


def carry_on(kind, rows):
    model = pickle.loads(PICKLE.read_bytes()) if kind == "pickle" else Classifier.load("state")
    print(json.dumps(repr([model.classes, model.window, model.seed, model.ignore, model.categorical])))
    for x, y in rows:
        shares = {repr(label): round(share, 6) for label, share in model.predict_proba_one(x).items()}
        print(json.dumps({"prediction": repr(model.predict_one(x)), "probabilities": shares}))
        model.learn_one(x, y)
    model.save("state")


if __name__ == "__main__":
    action, kind = sys.argv[1:]
    rows = [(row, LABELS[kind][row.pop("y")]) for row in map(json.loads, sys.stdin)]
    {"begin": begin, "continue": carry_on}[action](kind, rows)
