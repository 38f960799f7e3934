"""What several fine-tuners have in common."""
