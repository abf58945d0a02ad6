"""The network and its trainer. Needs torch, numpy and safetensors, and nothing else."""
