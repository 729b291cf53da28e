"""The forms of users' code, and how each is loaded and called."""
