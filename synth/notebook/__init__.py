"""Datasets and samples as Python hands them out: with views, conversions and a display in notebooks."""
