"""Scores against gold trees, their breakdowns and their significance."""
