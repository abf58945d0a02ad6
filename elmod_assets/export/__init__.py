"""What leaves the home."""
