"""What flows along a graph's edges: arrays, padded tensors, lists and resources."""
