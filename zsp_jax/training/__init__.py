"""The engine that trains every model: step, loop, optimiser, checkpoints and logs."""
