"""What the drivers' fills and references share."""
