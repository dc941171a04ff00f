"""tagBERT: its objective, input stream, run and export."""
