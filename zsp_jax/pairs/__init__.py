"""Test a language model's grammar: does it prefer the good sentence of a minimal pair to the bad one?"""
