"""Models, the executor, and the layers that bodies are built from."""
