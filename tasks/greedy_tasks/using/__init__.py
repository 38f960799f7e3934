"""What a user does with a registered version."""
