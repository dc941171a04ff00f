"""The way in: sentences and models, made into the arrays that the device reads."""
