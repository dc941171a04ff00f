"""Make parsers: `select` chooses the heads of an ensemble, and `train_parser` trains a span parser."""
