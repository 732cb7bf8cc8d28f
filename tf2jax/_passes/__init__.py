"""Analyses and rewrites of graphs."""
