"""What is known about written language: where sentences end, and where words divide."""
