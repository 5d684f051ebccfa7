"""Each benchmark sets one problem for both sides, and yields rows of the table."""
