"""The bundled sample. Every text and label in it was written for this project by a model."""
