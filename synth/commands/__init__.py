"""Commands that handle datasets as such: reading them in, writing them out, and checking them."""
