"""The program: it gathers, asks, acts, records and reports."""

SCHEMA = "volmedic/v1"
