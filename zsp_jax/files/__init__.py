"""Reading text, whole and resumable output, locks, buckets, settings and worker processes. No JAX."""
