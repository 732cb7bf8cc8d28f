"""SavedModels, MetaGraphs and frozen graphs."""
