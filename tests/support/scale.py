"""The reliability tests have a quick form, and a long one that tests/long runs."""

import os

LONG = "RAGENT_TEST_LONG" in os.environ


def scaled(quick, long):
    return long if LONG else quick


def figure(text):
    """A measurement for docs/reliability.md."""
    print(f"\nFIGURE: {text}")
