"""A bash. A pipeline's commands run one after another, and each gets all the output of the one before."""
