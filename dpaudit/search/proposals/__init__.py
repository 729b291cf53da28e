"""Which pairs of a relation are worth trying. The relation alone says which are legal."""
