"""Finding contact and payment details."""
