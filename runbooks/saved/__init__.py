"""Files that outlive a run: captures, dumps and plans."""
