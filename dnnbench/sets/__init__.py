"""Where problems come from: command lines, batch files and YAML sets."""
