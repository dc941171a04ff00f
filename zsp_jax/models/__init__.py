"""The Flax encoder, and Hugging Face weights in and out."""
