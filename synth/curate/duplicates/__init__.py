"""Finding copies: within a dataset, of another one, or of what a generator was trained on."""
