"""Backends own the loops over rows. What is summed for a row is in terms.py."""
