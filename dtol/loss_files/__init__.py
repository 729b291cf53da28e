"""Users' loss files: CSV, TSV and .npy, a row a round and a column an action."""

from dtol.loss_files.reading import LossFile, read_loss_file, read_losses

__all__ = ["LossFile", "read_loss_file", "read_losses"]
