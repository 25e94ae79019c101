"""Scoring the predictions as they were served."""
