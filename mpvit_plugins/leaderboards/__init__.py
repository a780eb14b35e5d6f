"""Submission files: one writer and validator for each leaderboard."""
