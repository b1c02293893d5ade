"""The stages of the pipeline, and the registry of agents and experiments."""
