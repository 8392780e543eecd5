"""Reaching a server: addresses, option files, TLS, one `Session`, and bulk loads."""
