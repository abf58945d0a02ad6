"""What happened to each document: the SQL views and explain."""
