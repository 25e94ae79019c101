"""A streaming classifier: predicts each record, then learns from its label."""
