"""Text from a chat model, which runs here or on a server."""
