"""What is derived from a row's cells before a model sees them."""
