"""`synth tune`: the search for the data that helps a model most."""
