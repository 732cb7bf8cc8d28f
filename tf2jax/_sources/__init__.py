"""From a model, stored or live, to graphs and params."""
