"""Plans of the loop nests that drivers share. They know layouts, and no driver's maths."""
