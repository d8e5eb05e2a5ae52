"""`synth filter`: dropping rows by rule, by concept, or for a poor caption."""
