"""Building HTML and SVG so that text can only ever be text."""

import html
import re

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Markup(str):
    """What `tag` made. Any other string is escaped."""


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """In an attribute's name, `_` stands for `-`, and a last one is dropped."""
    listed = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_text(value)}"' for key, value in attributes.items()
    )
    inside = "".join(child if isinstance(child, Markup) else _text(child) for child in children)
    return Markup(f"<{name}{listed}>{inside}</{name}>")


def _text(value: object) -> str:
    spelled = f"{value:.5g}" if isinstance(value, float) else str(value)
    return html.escape(_CONTROL.sub(lambda control: ascii(control[0])[1:-1], spelled))
