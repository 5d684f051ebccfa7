import dataclasses
import pickle

import numpy as np
import pytest

from tasks import Box, Discrete, InputError, Pendulum, PointMass, Task


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mas": 2}, "pendulum has no setting 'mas'; did you mean 'mass'"),
        ({"mass": -1}, "mass must be a finite number above 0, not -1"),
        ({"mass": "2"}, "not '2'"),
        ({"mass": float("nan")}, "not nan"),
        ({"steps": 2.5}, "steps must be a whole number"),
        ({"steps": True}, "not True"),
        ({"steps": 10**7}, "from 1 to 1,000,000"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        Pendulum(**settings)


def test_settings_are_frozen_values():
    task = PointMass(mass=2)
    assert (task.label, repr(task)) == ("point-mass(mass=2.0)", "PointMass(mass=2.0)")
    assert pickle.loads(pickle.dumps(task)) == task != PointMass()
    with pytest.raises(dataclasses.FrozenInstanceError):
        task.mass = 3


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Box(1, -1), "low <= high"),
        (Box, "typical size"),
        (lambda: Box([0, 0], [1, 1, 1]), "equal lists"),
        (lambda: Discrete(0), "from 1"),
    ],
)
def test_a_wrong_space_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_samples_are_legal_and_cover_the_space():
    rng = np.random.default_rng(0)
    draws = Box([2, 0, -np.inf], [3, np.inf, np.inf], scale=4).sample(rng, 1000, 2)
    assert np.allclose(draws.min(axis=(0, 1)), [2, 0, -4], atol=0.05)
    assert np.allclose(draws.max(axis=(0, 1)), [3, 4, 4], atol=0.05)
    assert set(Discrete(3).sample(rng, 100).ravel()) == {0, 1, 2}


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"dynamics": lambda self, x, u, w, t: x[:1]}, r"shape \(1,\); it must return 2 numbers"),
        ({"dynamics": lambda self, x, u: x}, "dynamics fails on the first step: TypeError"),
        ({"reward": lambda self, x, u, x_next, t: x}, "it must return one number"),
        ({"reward": lambda self, x, u, x_next, t: None}, "returns nothing"),
        ({"reward": Task.reward}, "needs a `reward` method"),
        ({"actions": (-1, 1)}, "needs `actions`"),
        ({"angles": (2,)}, "angles must list coordinates from 0 to 1"),
        ({"equilibrium": (0,)}, "a state of 2 numbers"),
    ],
)
def test_a_task_that_does_not_fit_together_is_named(members, message):
    with pytest.raises(InputError, match=message):
        type("Broken", (PointMass,), members)().verify()
