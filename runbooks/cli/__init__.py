"""The command line. It imports the rest late, so that --help stays quick."""
