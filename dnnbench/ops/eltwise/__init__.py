"""An elementary function of every element."""
