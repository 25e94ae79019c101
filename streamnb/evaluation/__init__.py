"""Test-then-train, cross-validation and the report."""
