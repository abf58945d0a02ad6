"""What the web export puts around its GGUF: the page, and wllama to run the model in it."""
