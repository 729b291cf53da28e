"""Stands in until the plugin is written."""
