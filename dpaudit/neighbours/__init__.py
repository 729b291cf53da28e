"""What may differ between two inputs, and which pairs are worth trying."""
