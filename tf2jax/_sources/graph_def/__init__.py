"""Decoding the nodes and functions of a GraphDef."""
