"""Everything that touches a clock, a disk or a network."""
