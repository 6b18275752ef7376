"""From a call's arguments to the rows of an add."""
