"""Nearest neighbours, near pairs, clustering and MinHash."""
