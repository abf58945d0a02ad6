"""The home folder: shards, manifests and the fingerprints that address them."""
