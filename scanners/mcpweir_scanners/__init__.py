"""The place of the scanners in the import layers. It holds no code yet."""
