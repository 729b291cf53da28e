"""All that an audit knows of learners, loss matrices and actions."""
