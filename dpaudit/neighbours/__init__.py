"""What may differ between two inputs, and how an input is copied, compared and put in words."""
