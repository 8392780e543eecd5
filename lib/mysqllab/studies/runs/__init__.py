"""Stored runs: opening one, and comparing several."""
