"""What a run or parser freezes, and the folders that hold it."""
