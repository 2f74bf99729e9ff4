"""`pennant follow`: the one process that holds an exchange's key and places orders."""
