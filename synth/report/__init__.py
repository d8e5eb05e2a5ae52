"""Reports: one schema, and how it is shown."""
