"""Azure managed disks."""
