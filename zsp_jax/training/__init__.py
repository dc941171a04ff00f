"""Corpora, the training loop, pretraining and fine-tuning."""
