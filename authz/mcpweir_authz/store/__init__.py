"""What the authorization server keeps in the database. Functions run in the caller's transaction."""
