"""The one object that a notebook opens, and how it finds its parameters."""
