"""Fine-tuning, `Tagger` and tagging scores."""
