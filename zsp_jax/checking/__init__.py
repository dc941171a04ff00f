"""Find out whether this machine computes the right results, and how fast, on random weights."""
