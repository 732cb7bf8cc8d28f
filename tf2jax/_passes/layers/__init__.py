"""Recognising layers in a typed graph. `search.find_layers` is the way in.

The search annotates a graph that still has its identities, and replaces nothing. Names never change
what is computed. They label layers (`names.py`), mark the Identity that is left of a dropout
(`scopes.py`), and decide whether an activation or a pointwise convolution belongs to the layer
before it.
"""
