"""The reader's SQL: split into statements, guarded, fingerprinted and shortened for a report."""
