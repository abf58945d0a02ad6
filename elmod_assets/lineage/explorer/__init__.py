"""The explorer: web pages for reading a home. They build nothing."""
