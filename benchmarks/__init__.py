"""Measurements. Run them from the top of the checkout, one at a time; see docs/benchmarks.md."""
