"""The networks that turn Kokoro's and Piper's frames into sound, which take most of their time."""
