"""Prepared experiments for lectures."""
