"""Comparisons with other boosting libraries. Run a module from the repository root with `python -m`."""
