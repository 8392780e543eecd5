"""The only place that reads SQL text."""
