"""The record of each op, and the interpreter that runs a graph through those."""
