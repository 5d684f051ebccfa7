"""Compiled multilayer perceptrons: their products, passes, training step and kernel."""
