"""What the JAX backend stands on: rows spread over devices, and the processes that own them."""
