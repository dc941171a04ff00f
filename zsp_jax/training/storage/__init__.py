"""What a run keeps in its folder: checkpoints, logs, and in a bucket its lease."""
