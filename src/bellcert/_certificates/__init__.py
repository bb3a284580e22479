"""The code that proves bounds. docs/guarantees.md holds the matching proofs."""
