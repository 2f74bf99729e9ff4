"""Migrations of what earlier releases stored."""
