"""Recognising layers in a typed graph. `search.find_layers` is the way in."""
