"""How JAX is called: its settings, rows spread over devices, and the processes that own them."""
