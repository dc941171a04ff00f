"""Types and axiom links from Alpino and Lassy treebanks."""
