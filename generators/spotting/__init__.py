"""A small keyword model: training it, testing it on a stream, and mining what it wrongly fires on."""
