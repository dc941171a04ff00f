"""Choose and weigh the members of a head ensemble, from one pass of a frozen model."""
