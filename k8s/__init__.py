"""The cluster: its API objects, its API server, its locks and its control-plane files."""
