"""`streamnb.Classifier`: the engine for callers in Python."""
