"""Pure array code for one sentence: pooling, distances, span scores, CKY and F1."""
