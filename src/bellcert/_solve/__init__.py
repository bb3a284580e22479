"""Numerical search. Nothing here is trusted: the certificates check what it finds."""
