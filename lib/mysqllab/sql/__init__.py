"""The one lexer, and what a statement's tokens say about its type and the names in it."""
