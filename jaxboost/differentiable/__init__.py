"""A model as a JAX function, and its fit as one too. docs/differentiating.md says what is exact."""
