"""English trees: repaired, brought to the older Penn convention, and added to by rule."""
