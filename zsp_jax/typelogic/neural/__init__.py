"""Neural Proof Nets (Kogkalidis, Moortgat and Moot, 2020) over any supported encoder."""
