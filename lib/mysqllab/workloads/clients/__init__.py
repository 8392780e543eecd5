"""Many concurrent connections, across processes."""
