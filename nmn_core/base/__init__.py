"""The registry, settings, files, the cache and the hardware."""
