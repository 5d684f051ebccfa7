"""`planlab tune`, stopped and run again."""

from pathlib import Path

from compare import cli
from compare.execution.jobs import Pairing

COMMAND = ["tune", "--task", "point-mass(steps=3)", "--planner", "cem", "--budget", "200"]
COMMAND += ["--trials", "8", "--seeds", "4", "--jobs", "1", "--top", "8"]


def test_ctrl_c_keeps_the_trials_and_the_same_command_goes_on(desk, monkeypatch, capsys):
    played, run, stop = [], Pairing.run, [None]

    def counted(pairing, seed):
        if len(played) == stop[0]:
            raise KeyboardInterrupt
        played.append(seed)
        return run(pairing, seed)

    def tune(*more, stop_after=None):
        played.clear()
        stop[0] = stop_after
        code = cli.main([*COMMAND, *more])
        return code, capsys.readouterr().out.partition("\n")[2]

    monkeypatch.setattr(Pairing, "run", counted)
    calm, whole = tune("--out", "calm"), len(played)
    assert tune(stop_after=whole - 6)[0] == 130
    assert tune() == calm
    assert len(played) < whole / 2  # those that were missing, and one of each trial as a check
    (folder,) = Path("results").iterdir()
    assert desk.outcomes(folder) == desk.outcomes("calm")
    # Other seeds and budgets in the folder do not count.
    tune("--out", "calm", "--first-seed", "7", "--budget", "300", "--trials", "1")
    assert tune("--out", "calm") == calm
