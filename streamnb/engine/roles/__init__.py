"""Telling a row's label, id and time from its features."""
