"""Whether selection paid off, from measured runs and the user's prices."""
