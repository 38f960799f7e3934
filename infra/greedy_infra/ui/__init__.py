"""What `greedy ui` serves."""
