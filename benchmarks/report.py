"""Printing results as Markdown tables."""

import argparse
import importlib
import os
import platform
import warnings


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


def run_parts(description, parts, *packages):
    """Run the functions that the command line names. Each takes the folder of tables."""
    named = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", required=True, help="the folder of Parquet files")
    parser.add_argument("--only", nargs="+", default=list(named), choices=named)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print_versions(*packages)
    for name in options.only:
        named[name](options.data)
        print()
