"""Small networks and probes that Synth trains itself, with their features."""
