"""Sets of recipe variants that are trained and compared."""
