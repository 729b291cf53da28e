import copy
import random
from functools import partial

import numpy as np
import pytest

import dpaudit
import dtol
from dpaudit.testing import check_learner

NEIGHBOURS = dpaudit.LossSequences(4, 2)
SEEN = []


class Softmax:
    """Plays a softmax draw from the previous round's losses, which is (2 / scale)-DP."""

    def __init__(self, n_actions, rng, scale=2.0):
        self.rng, self.scale, self.last = rng, scale, np.zeros(n_actions)

    def choose(self):
        return int((self.rng.gumbel(scale=self.scale, size=len(self.last)) - self.last).argmax())

    def observe(self, losses):
        self.last = losses


class Leader:
    def __init__(self, n_actions):
        self.totals = np.zeros(n_actions)

    def pick(self):
        return self.totals.argmin()

    def learn(self, losses):
        losses += self.totals
        self.totals = losses


class TakesRngEachRound:
    def choose(self, rng):
        return rng.integers(2)

    def observe(self, losses, rng):
        rng.random()


class Coin:
    def __init__(self, generator):
        self.parts = {"noise": [generator]}

    def choose(self):
        return int(self.parts["noise"][0].random() < 0.5)

    def observe(self, losses):
        pass


def seeding(module):
    module.seed(0)
    return Coin(module)


@pytest.fixture(autouse=True)
def global_generators_restored():
    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    yield
    random.setstate(states[0])
    np.random.set_state(states[1])  # noqa: NPY002


def first_actions(learner, seed=0):
    rng = np.random.default_rng(seed)
    return learner.act(learner.init(200, 2, 5, rng), 0, rng)


def test_an_object_is_audited_on_its_merits():
    def audit(make):
        learner = dpaudit.from_object(make)
        return dpaudit.audit(learner, NEIGHBOURS, 1.0, samples=10_000, alpha=1e-6, rng=0)

    assert not audit(Softmax).violated
    broken = audit(partial(Softmax, scale=0.4))
    assert broken.violated
    assert broken.subject == "Softmax"


def test_methods_of_other_names_get_each_round_in_order_and_may_edit_it():
    learner = dpaudit.from_object(Leader, choose="pick", observe="learn")
    losses = np.array([[1, 0], [0, 0.5], [0, 1], [0, 0]])
    assert dtol.play(learner, losses, rng=0).tolist() == [0, 1, 1, 0]


def test_functions_stand_in_for_methods_of_other_shapes():
    def bandit_feedback(leader, action, losses):
        leader.totals[action] += losses[action]

    learner = dpaudit.from_object(Leader, choose=Leader.pick, observe=bandit_feedback)
    assert dtol.play(learner, np.ones((4, 3)), rng=0).tolist() == [0, 1, 2, 0]


def test_an_adapted_object_conforms():
    learner = dpaudit.from_object(Leader, choose="pick", observe="learn")
    assert check_learner(learner, horizon=2)["independent_replicas"] == "passed"


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: Coin(rng),
        lambda seed: Coin(random.Random(seed)),
        lambda random_state: Coin(np.random.RandomState(random_state)),
        lambda seed=42: Coin(np.random.default_rng(seed)),
        lambda rng: Coin(rng.spawn(1)[0]),
        TakesRngEachRound,
    ],
)
def test_seeded_objects_differ_from_each_other_and_repeat_with_the_seed(make):
    learner = dpaudit.from_object(make)
    actions = first_actions(learner)
    assert set(actions) == {0, 1}
    assert (actions == first_actions(learner)).all()
    assert (actions != first_actions(learner, seed=1)).any()


@pytest.mark.parametrize(
    "make",
    [
        lambda: Coin(random.Random()),
        lambda: Coin(random.SystemRandom()),
        lambda: Coin(np.random.default_rng()),
        lambda: Coin(np.random),
        lambda: Coin(random),
    ],
)
def test_unseeded_objects_are_accepted(make):
    assert set(first_actions(dpaudit.from_object(make))) == {0, 1}


SHARED = Coin(random.Random())


@pytest.mark.parametrize(
    ("make", "fault"),
    [
        (lambda: Coin(random.Random(0)), "same state"),
        (lambda: Coin(np.random.default_rng(0)), "same state"),
        (lambda seed: Coin(np.random.RandomState(0)), "same state"),
        (lambda rng: Coin(copy.deepcopy(rng)), "same state"),
        (lambda: copy.deepcopy(SHARED), "same state"),
        (lambda: seeding(random), "global generator"),
        (lambda: seeding(np.random), "global generator"),
        (lambda: SHARED, "same object"),
    ],
)
def test_objects_that_would_repeat_each_other_get_no_verdict(make, fault):
    with pytest.raises(dpaudit.DependentRunsError, match=f"not independent.*{fault}"):
        dpaudit.audit(dpaudit.from_object(make), NEIGHBOURS, 1.0, samples=2_000, rng=0)


def test_mistakes_in_the_call_say_how_to_mend_it():
    with pytest.raises(TypeError, match="fresh object"):
        dpaudit.from_object(Leader(2))
    with pytest.raises(TypeError, match="needs the argument 'generator'"):
        dpaudit.from_object(Coin)
    with pytest.raises(TypeError, match=r"no method 'choose'.*\['learn', 'pick'\]"):
        first_actions(dpaudit.from_object(Leader))


class Arm:
    def choose(self):
        return 1


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        (lambda self, x: SEEN.append((x,)), (0.25,)),
        (lambda self, arm, x, rng: SEEN.append((arm, x)), (1, 0.25)),
        (lambda self, loss, arm: SEEN.append((loss, arm)), (0.25, 1)),
        (lambda self, arm, reward, verbose=False: SEEN.append((arm, reward)), (1, 0.75)),
    ],
)
def test_a_bandit_object_gets_the_played_loss_alone(method, expected):
    SEEN.clear()
    said = type("Said", (Arm,), {"observe": method, "feedback": "bandit"})
    told = type("Told", (Arm,), {"observe": method})
    for learner in (dpaudit.from_object(said), dpaudit.from_object(told, feedback="bandit")):
        dtol.play(learner, [[0.5, 0.25]])
    assert [expected, expected] == SEEN


def test_a_bandit_object_cannot_read_another_arm():
    peek = dpaudit.from_object(Arm, observe=lambda obj, arm, loss: loss[0], feedback="bandit")
    with pytest.raises(IndexError):
        dtol.play(peek, [[0.5, 0.25]])
    with pytest.raises(ValueError, match="'partial'"):
        dpaudit.from_object(Arm, feedback="partial")
    three = type("Three", (Arm,), {"observe": lambda self, t, arm, loss: None})
    with pytest.raises(TypeError, match=r"not \(t, arm, loss\)"):
        dtol.play(dpaudit.from_object(three, feedback="bandit"), [[0.5, 0.25]])


def test_a_partial_keeps_what_it_has_bound():
    class Keeper:
        def __init__(self, n_actions, horizon):
            self.sizes = n_actions, horizon

        def choose(self):
            return 0

        def observe(self, losses):
            pass

    learner = dpaudit.from_object(partial(Keeper, horizon=1000))
    assert learner.init(1, 2, 7, np.random.default_rng(0)).agents[0].sizes == (2, 1000)
