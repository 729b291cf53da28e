from .laws import action_probabilities as action_probabilities
from .laws import has_exact_law as has_exact_law
from .laws import privacy_loss as privacy_loss
from .regret import epoch_probabilities as epoch_probabilities
from .regret import expected_regret as expected_regret
