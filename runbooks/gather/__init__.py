"""The only reader, for the first look and every later one."""
