"""FWe-de: how educational a document is, from 0 to 5."""
