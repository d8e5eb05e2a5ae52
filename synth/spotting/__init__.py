"""The keyword detector: training, export, streaming tests and mining."""
