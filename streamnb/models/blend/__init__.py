"""The default model: several parts vote, and an online mixer learns how far to trust each."""
