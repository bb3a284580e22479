"""Recorded logs: from files as people save them to a tally of transitions."""
