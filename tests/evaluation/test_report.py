from html.parser import HTMLParser

import pytest

from tests.evaluation.samples import evaluate, noisy_rows, write_csv

HOSTILE = ["<script>alert(1)</script>", '"><img src=x onerror=alert(1)>', "</title></svg>&amp;", "猫 $x$"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.texts.append(data)

    def count(self, start):
        return sum(text.startswith(start) for text in self.texts)


def test_has_each_figure_and_names_stay_text(tmp_path):
    drifting = [{"x": row % 2, "label": HOSTILE[(row + (row > 3_000)) % 2]} for row in range(6_000)]
    first = write_csv(tmp_path / "<b>.csv", drifting)
    second = write_csv(tmp_path / "many.csv", noisy_rows(900, [*HOSTILE, *map(str, range(40))]))
    evaluate(first, second, "--model", "nb,gnbc", "--set", "bins=4,8", "--report", tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    for figure in ("Accuracy over time", "ROC curve", "Calibration", "GA fitness", "Sweep of bins"):
        assert page.count(figure) == 2
    assert page.count("Friedman test") == page.count("Critical-difference") == 1
    assert page.count("Confusion matrix") == 8
    assert page.count("nb bins=4: drift at row")
    assert {*HOSTILE, str(first), "(14 more)"} <= set(page.texts)
    assert page.tags.isdisjoint({"script", "img", "b", "link"})
    assert page.attributes.isdisjoint({"src", "href", "onerror"})


@pytest.mark.parametrize(("labels", "method"), [("a", ()), ("aaaa", ("--cv", 2)), ("abab", ("--cv", 2))])
def test_tiny_data_sets_are_drawn(tmp_path, labels, method):
    path = write_csv(tmp_path / "rows.csv", [{"x": 1, "label": label} for label in labels])
    results = evaluate(path, "--model", "nb", *method, "--report", tmp_path / "report.html")
    assert (results[0]["auc"] is None) == (len(set(labels)) == 1)
    assert Page(tmp_path / "report.html").count("Calibration") == 1
    assert "nan" not in (tmp_path / "report.html").read_text(encoding="utf-8")
