"""The immutable graph, its types, a printer and a verifier."""
