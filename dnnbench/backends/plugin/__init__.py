"""A user's own C file, built against dnnbench.h."""
