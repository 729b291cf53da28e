"""The largest inputs that are supported."""

MAX_ACTIONS = 100_000
# A float counts rounds exactly up to 2**53; this leaves three bits for fractional losses.
MAX_HORIZON = 2**50
MAX_REPLICAS = 10**10
# A schedule with more epochs than this gains little from the epoch path.
MAX_EPOCHS = 100_000
# A simulation that is expected to take longer starts only when the caller insists.
LONG_RUN_HOURS = 4
