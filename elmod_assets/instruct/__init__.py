"""Conversations for fine-tuning: read, masked, decontaminated and packed."""
