"""The loop that every job runs, and what it asks of a way to commit."""
