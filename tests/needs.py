"""What some tests need and a machine may lack. They skip there, but never in CI."""

import importlib
import os

import pytest


def give_up(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need(module):
    """Import a package that a GPU machine need not have."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        return give_up(f"{module} is not installed")
