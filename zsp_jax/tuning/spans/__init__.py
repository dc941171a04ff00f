"""Train a span parser, over a frozen encoder or a tuned one."""
