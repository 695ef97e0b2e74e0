"""One folder for each operation; docs/architecture.md says what it holds."""
