"""The loss, the sizes, refits, and the choice of inputs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from compare import fitting
from models import PE, D, Dataset, P, Ridge, System, load_model, pets, save_model
from models.ensemble import Normaliser
from models.networks import training
from models.networks.descent import descend


def transitions(x, u, x_next):
    return Dataset(System("", x.shape[1], u.shape[1]), x, u, x_next, np.zeros(len(x)))


def hard_stop(seed, noise=0.0, rows=3000):
    """A driven spring that now and then meets a stiff wall. Noise acts only left of 0."""
    rng, x = np.random.default_rng(seed), np.empty((rows, 2))
    x[:, 0], x[:, 1], u = rng.uniform(-1, 0.63, rows), rng.normal(size=rows), rng.normal(size=rows)
    position, speed = x.T.copy()
    for _ in range(10):
        speed += 0.005 * (3 * u - 4 * position - 3000 * np.maximum(position - 0.6, 0))
        position += 0.005 * speed
    speed += noise * (x[:, 0] < 0) * rng.normal(size=rows)
    return transitions(x, u[:, None], np.column_stack([position, speed]))


def speed_error(model, data):
    return data.error(model.uncertainty(data.x, data.u).mean)[:, 1].std() / data.change[:, 1].std()


def test_a_contact_is_learned_and_not_called_noise():
    default, squared, plain = (
        speed_error(fitting.fit(learner, hard_stop(0)), hard_stop(1))
        for learner in (P(), D(), P(beta=0))
    )
    assert default < min(0.1, 1.2 * squared, plain / 3)


def test_noise_beside_a_contact_is_measured_where_it_is():
    model, data = fitting.fit(P(), hard_stop(0, noise=0.2)), hard_stop(1, noise=0.2)
    deviation = np.sqrt(model.uncertainty(data.x, data.u).aleatoric[:, 1])
    position = data.x[:, 0]
    assert deviation[position < -0.1].mean() == pytest.approx(0.2, rel=0.1)
    assert np.median(deviation[position > 0.1]) < 0.02


def test_sizes_follow_the_data_unless_they_are_set():
    def zeros(rows, nx, nu):
        return transitions(np.zeros((rows, nx)), np.zeros((rows, nu)), np.zeros((rows, nx)))

    cartpole, cheetah = zeros(5000, 4, 1), zeros(20_000, 17, 6)
    assert PE().hidden_sizes(cartpole) == (64,) * 3 and PE().hidden_sizes(cheetah) == (128,) * 3
    assert PE().training(cartpole).updates < PE().training(cheetah).updates
    assert PE().training(cheetah, 1000).updates == 10 * PE().training(cheetah, 100).updates
    own = PE(width=20, updates=70, batch=9, learning_rate=0.5, weight_decay=0)
    assert own.hidden_sizes(cheetah) == (20,) * 3
    assert own.training(cheetah)[1:5] == (70, 9, 0.5, 0)


def test_carried_weights_predict_the_same_under_a_new_normaliser():
    data = hard_stop(0, rows=200)
    model = fitting.fit(PE(updates=100, members=2), data)
    spread = transitions(3 * data.x + 1, 2 * data.u - 1, -4 * data.x_next)

    def carried(model, normaliser):
        sizes = (len(normaliser.features), *model.sizes[1:])
        weights = pets.carried_weights(model, normaliser, sizes)
        return model.replace(normaliser=normaliser, sizes=sizes, weights=weights)

    blind = carried(model, Normaliser.of(data, left_out=[0]))
    for before in model, blind:  # the second gains an input
        after = carried(before, Normaliser.of(spread))
        means = (each.gaussians(data.x, data.u)[0] for each in (before, after))
        assert_allclose(*means, atol=1e-4)


def wave(low, high, rows, seed=0):
    x = np.random.default_rng(seed).uniform(low, high, (rows, 2))
    return np.hstack([x, 0 * x[:, :1], x + np.sin(2 * x)])


def test_a_refit_learns_a_few_new_rows_and_keeps_the_old(tmp_path):
    rows = np.vstack([wave(-2, 1, 2000), wave(1.5, 2.5, 60)])
    data, old, new = (
        transitions(*np.split(each, [2, 3], axis=1))
        for each in (rows, wave(-2, 1, 200, 1), wave(1.5, 2.5, 200, 1))
    )
    save_model(fitting.fit(P(updates=2000), data[:2000]), tmp_path / "model.npz")
    model = load_model(tmp_path / "model.npz")
    weights = model.weights.copy()
    refitted = P().refit(model, data, np.random.default_rng(0))
    assert np.array_equal(model.weights, weights) and (model.rows, refitted.rows) == (2000, 2060)
    assert speed_error(refitted, new) < speed_error(model, new) / 4
    assert speed_error(refitted, old) < 0.03


@pytest.mark.parametrize("bootstrap", [False, True])
def test_no_held_out_row_was_ever_learned(bootstrap, monkeypatch):
    learned, learner, model = set(), P(updates=100, width=16, bootstrap=bootstrap), None

    def spy(shape, weights, examples, batches, *rest):
        learned.update(batches.ravel())
        descend(shape, weights, examples, batches, *rest)

    monkeypatch.setattr(training, "descend", spy)
    for rows in 50, 60, 1000, 3000:
        model = learner.refit(model, hard_stop(0)[:rows], np.random.default_rng(rows))
        _, held_out = learner.split(0, rows)
        assert len(held_out) > 3 and learned.isdisjoint(held_out) and len(learned) > rows / 3


def test_a_refit_from_another_kind_of_model_starts_afresh():
    data, learner = hard_stop(0, rows=100), P(updates=100)
    for other in Ridge(members=1), P(updates=100, width=16):
        refitted = learner.refit(fitting.fit(other, data), data, np.random.default_rng(0))
        assert refitted == learner.fit(data, np.random.default_rng(0))


def runner(ground):
    """Ten runs to the right, over ground that may change the next speed."""
    rng, rows = np.random.default_rng(3), []
    for _ in range(10):
        position = speed = 0.0
        for u, w in zip(rng.uniform(-0.6, 1, 300), rng.normal(0, 0.01, 300), strict=True):
            after = ground(position, 0.9 * speed + 0.2 * u, w)
            rows.append([position, speed, u, position + 0.1 * after, after])
            position, speed = rows[-1][3:]
    return transitions(*np.split(np.array(rows), [2, 3], axis=1))


GROUNDS = {
    "wall": lambda p, v, w: -v if p > 12 and v > 0 else v + w,
    "bump": lambda p, v, w: 0.3 * v if p < 5 <= p + 0.1 * v else v + w,
    "mud": lambda p, v, w: v * (0.9 if 4 < p < 5 else 1) + w,
    "slope": lambda p, v, w: v - 0.002 * p + w,
    "rough": lambda p, v, w: v + w * (3 if p > 6 else 1),
}


@pytest.mark.parametrize("ground", GROUNDS)
def test_a_position_that_matters_stays_an_input(ground):
    assert fitting.fit(P(updates=1), runner(GROUNDS[ground])).left_out == []


def test_a_runners_position_is_left_out_until_it_meets_a_wall():
    data, learner = runner(lambda p, v, w: v + w), P(updates=500)
    model = fitting.fit(learner, data)
    assert model.left_out == [0]
    far = transitions(data.x + np.array([1e4, 0]), data.u, data.x_next + np.array([1e4, 0]))
    assert speed_error(model, far) < 0.15
    assert fitting.fit(P(updates=1, select_inputs=False), data).left_out == []
    wall = runner(GROUNDS["wall"])
    both = transitions(
        *map(np.vstack, zip(*((d.x, d.u, d.x_next) for d in (data, wall)), strict=True))
    )
    assert learner.refit(model, both, np.random.default_rng(0)).left_out == []


def test_a_coordinate_that_swings_to_and_fro_stays_however_little_one_step_shows():
    rng, t = np.random.default_rng(0), np.arange(3001) * 0.005
    x = np.column_stack([np.sin(t), np.cos(t) + rng.normal(0, 0.3, len(t))])
    assert fitting.fit(P(updates=1), transitions(x[:-1], x[1:, :0], x[1:])).left_out == []
