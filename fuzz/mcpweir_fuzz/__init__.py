"""The place of the fuzzer in the import layers. It holds no code yet."""
