"""Writing a model as Flax source. `entry.port` is the way in."""
