"""An operation between two tensors, either of which may be broadcast."""
