"""From a list of files to extracted text."""
