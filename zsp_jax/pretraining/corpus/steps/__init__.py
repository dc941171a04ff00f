"""The steps of `prepare`, in order: shards, spill, cleaning, tokenizing (encoding, cutting), writing."""
