"""From C source to callable code: compiler, build cache, bindings and guarded memory."""
