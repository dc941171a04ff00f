"""Flags and start-up steps that several commands share."""
