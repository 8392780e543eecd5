"""The reader's own big jobs, an import or a change to a table, as cases on scale models."""
