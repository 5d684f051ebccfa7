"""The defaults that the commands, their `--help` and the Python functions share."""

TASK, PLANNER, MODEL, BUDGET = "pendulum", "cem", "known", 3000  # of one episode

SWEEP_TASKS = ("point-mass", "pendulum", "cartpole")
SWEEP_PLANNERS = ("shooting", "cem", "cmaes", "icem", "lqr", "ilqr", "uct", "hybrid")
SWEEP_BUDGETS, SWEEP_SEEDS = (300, 1000, 3000, 10_000), 10
BASELINE = "cem"  # for paired differences
TARGET_SHARE = 0.95  # the default target return is at least this far from `random` to the best

LEARN_TASK, LEARN_MODEL, LEARN_SEEDS, LEARN_TRIALS = "cartpole", "guided", 1, 10
LEARN_PLANNER, LEARN_BUDGET = "icem", 60_000
GUIDED_PLANNER, GUIDED_BUDGET, GUIDED_HORIZON = "mppi", 3000, 4  # a learned value sees the rest
SMALL_GUIDED_BUDGET = 20_000
DISCRETE_PLANNER = "cem"  # in place of either planner

FIT_MODEL = "pe"  # also the learned model of the default comparison
TUNE_BUDGETS, TUNE_SEEDS, TUNE_TRIALS = (1000, 10_000), 6, 24
TUNE_FIRST_SEED = 800_000_000  # far from the seeds of any table
