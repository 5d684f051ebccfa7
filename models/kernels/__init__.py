"""The machinery that turns a task's Python functions into vectorised machine code."""
