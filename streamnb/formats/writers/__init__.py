"""Predictions, rows and rejects to bytes."""
