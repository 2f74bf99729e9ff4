"""What users' code is made of, what it is given, and what it gives back."""
