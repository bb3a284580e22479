"""The loop that draws, checks and stops, with its workers and checkpoints."""
