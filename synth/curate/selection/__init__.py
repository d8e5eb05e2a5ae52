"""Which rows are worth training on, checking or labelling."""
