"""The stages that hand a mix to the trainer and store its checkpoints."""
