"""Printing results as Markdown tables."""

import importlib
import os
import platform


def print_versions(*packages):
    versions = [
        f"{name} {importlib.import_module(name).__version__}" for name in ("jaxboost", "jax", "numba", *packages)
    ]
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores; {', '.join(versions)}\n")


def print_header(*names):
    print_row(*names)
    print_row(*["---"] * len(names))


def print_row(*cells):
    print("|", " | ".join(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)
