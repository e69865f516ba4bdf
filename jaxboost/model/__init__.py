"""Fitted models. Nothing here imports JAX."""
