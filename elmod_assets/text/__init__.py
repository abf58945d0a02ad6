"""What every stage does with text: one spelling, words, lines and spans. It knows of no stage."""
