"""Sets of outputs: how each is tested, said in words and stored."""
