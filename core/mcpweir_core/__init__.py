"""What two or more parts of mcpweir need."""
