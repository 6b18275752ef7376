"""Searches of options on Ray Tune, which only this folder imports."""
