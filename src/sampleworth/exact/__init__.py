"""Exact inference: shrink the tables, price a plan, then run it."""
