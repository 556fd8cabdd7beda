"""The knowledge: what is wrong, what repairs it, and what is never safe. All of it is pure."""
