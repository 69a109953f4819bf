"""The whole API, for blocking code."""
