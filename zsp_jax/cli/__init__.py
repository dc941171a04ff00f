"""The `zsp` program: one thin module a command."""
