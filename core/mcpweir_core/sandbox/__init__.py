"""The sandbox for stdio servers, on bubblewrap."""
