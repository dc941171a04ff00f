"""Preparing and storing a pretraining corpus."""
