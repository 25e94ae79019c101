"""Bytes to batches, and predictions to bytes."""
