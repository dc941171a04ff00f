"""What tuning and the head report share: candidates, their trees, teachers and controls."""
