"""`save_function`: a JAX function as a SavedModel."""
