"""The classifiers of the five source papers: each a planner, on the shared tables and scorers."""
