"""Audits and traces of diffprivlib and OpenDP on tables, and checks of what they find."""
