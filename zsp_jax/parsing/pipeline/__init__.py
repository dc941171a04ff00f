"""From tokens to spans on the device: sources, batches, programs and the reader that drives them."""
