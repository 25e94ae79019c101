"""Commands, settings and terminal output."""
