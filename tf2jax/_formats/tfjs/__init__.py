"""TensorFlow.js graph models: a GraphDef in JSON, with its weights in shards."""
