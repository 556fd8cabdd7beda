"""The disks: what each cloud says of them, and the calls that change them."""
