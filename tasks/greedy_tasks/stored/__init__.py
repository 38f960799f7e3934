"""What the store holds, and how each thing is made only once."""
