"""Drawings of tasks and of what planners are thinking."""
