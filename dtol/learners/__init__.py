"""One learner or selection rule a file; a private one argues its privacy in its docstring."""
