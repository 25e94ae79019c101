"""The layout of each version of each section. `python -m tests.storage.layouts` records the new versions."""

import importlib
import json
import pkgutil
from pathlib import Path

import streamnb
from streamnb.connectors.read_files import Reading
from streamnb.core.sections import Section
from streamnb.daemon.progress import PROGRESS

RECORD = Path(__file__).with_name("layouts.json")


def declared_layouts():
    layouts = {}
    for module in pkgutil.walk_packages(streamnb.__path__, "streamnb."):
        if module.name == "streamnb.__main__":
            continue
        for value in vars(importlib.import_module(module.name)).values():
            section = vars(value).get("section") if isinstance(value, type) else value
            if isinstance(section, Section):
                layout = {name: field.describe() for name, field in section.fields.items()}
                assert layouts.setdefault(f"{section.name} {section.version}", layout) == layout
    # A source's position is any JSON to the daemon, but the fields of this one are a class's.
    layouts[f"{PROGRESS.name} {PROGRESS.version}"]["positions of files"] = ", ".join(Reading.__match_args__)
    return layouts


def recorded_layouts():
    return json.loads(RECORD.read_text())


if __name__ == "__main__":
    # What is recorded stands, so that a changed layout cannot pass under its old version.
    RECORD.write_text(json.dumps(declared_layouts() | recorded_layouts(), indent=1, sort_keys=True) + "\n")
