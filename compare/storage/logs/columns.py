"""Which of a log's columns hold the state, the action and the rest."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields

from tasks import InputError

Names = str | Sequence[str] | None
NONE = "none"  # in place of a name: the log has no such column
USUAL = {  # patterns of names as `key` spells them, the likeliest first
    "state": ["x", "state", "states", "obs", "observation", "observations"],
    "action": ["u", "action", "actions", "act"],
    "episode": ["(episode|ep)(id|index)?", "(run|trial|traj|trajectory|rollout)(id|index)?"],
    "time": [
        "(time)?step", "(t|time|timestamp|stamp|elapsed)(s|sec|ms|us|ns)?",
        "datetime|tout|seconds|ms|millis|micros|zeit", "index|unnamed0",
    ],
    "reward": ["rewards?|rew"],
    "done": ["terminated|terminals?", "dones?"],
    "truncated": ["truncated|timeouts?"],
    "task": ["task"],
}  # fmt: skip
_UNIT = re.compile(r"(?<=\S)(\s+[(\[].*|[(\[](?!\d+[)\]]).*)[)\]]$")  # x[0] is no unit
_NUMBERED = re.compile(r"(\D+)(\d{0,4})")


def key(name: str) -> str:
    """What is left of a name without its unit, its capitals and its punctuation."""
    return re.sub(r"[\W_]", "", _UNIT.sub("", name).lower())


def matching(typed: str, names: Sequence[str]) -> list[str]:
    """The columns that a typed name stands for; a * in it stands for any text."""
    if "*" in typed:
        pattern = ".*".join(map(re.escape, typed.split("*")))
        return [name for name in names if re.fullmatch(pattern, name, re.IGNORECASE)]
    exact = [name for name in names if typed in (name, _UNIT.sub("", name))]
    return exact or [name for name in names if key(typed) and key(name) == key(typed)]


@dataclass
class Columns:
    """The names that the user gave. The rest are looked for under their usual names."""

    state: Names = None
    action: Names = None
    next: Names = None
    episode: Names = None
    time: Names = None
    reward: Names = None
    done: Names = None

    def given(self) -> dict[str, list[str]]:
        typed = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            role: [names] if isinstance(names, str) else list(map(str, names))
            for role, names in typed.items()
            if names is not None
        }

    def is_known(self, name: str) -> bool:
        stem = key(name).rstrip("0123456789")
        usual = "next" in stem or any(re.fullmatch("|".join(p), stem) for p in USUAL.values())
        return usual or any(matching(t, [name]) for typed in self.given().values() for t in typed)

    def roles(
        self, names: list[str], path: object, index: Sequence[str] = ()
    ) -> dict[str, list[str]]:
        """The columns in each role, in order, and those that are "unused".

        The last column of an `index` numbers the rows, and the one before it names the run.
        """
        try:
            return _Roles(names, index).assign(self.given())
        except InputError as error:
            shown = ", ".join(name[:40] for name in names[:60])
            raise InputError(f"{path} {error}. Its columns are {shown}") from None


class _Roles:
    def __init__(self, names: list[str], index: Sequence[str]) -> None:
        self.names, self.index = names, index
        self.found: dict[str, list[str]] = {}

    @property
    def free(self) -> list[str]:
        taken = {name for names in self.found.values() for name in names}
        return [name for name in self.names if name not in taken]

    def assign(self, given: dict[str, list[str]]) -> dict[str, list[str]]:
        found = self.found
        for role, typed in given.items():
            found[role] = []
            for name in typed if typed != [NONE] else []:
                found[role] += self.named(name, role)
        if "state" not in found:
            found["state"] = self.numbered("state") or [n for n in self.free if self.next_of(n)]
        if "next" not in found:
            found["next"] = self.next_columns(required="state" not in given)
        if "action" not in found:
            found["action"] = self.numbered("action")
        for role in [role for role in USUAL if role not in found]:
            found[role] = self.usual(role)
        for role, name in zip(("time", "episode"), self.index[::-1], strict=False):
            if not found[role] and role not in given and name in self.free:
                found[role] = [name]
        free = [name for name in self.free if name not in self.index]
        if not found["action"] and found["next"] and len(free) == 1:  # nothing else can be it
            found["action"], free = free, []
        # A lone x is more often a position than the whole state.
        lone = "state" not in given and list(map(key, found["state"])) == ["x"]
        if not found["state"] or (lone and free and not found["next"]):
            raise InputError("does not say which columns are the state; name them with --state")
        if not found["action"]:
            raise InputError("does not say which columns are the action; name them with --action")
        for role in "episode", "time", "reward", "done":
            if len(found[role]) > 1:
                raise InputError(f"has several columns for --{role}; name one")
        return {role: names for role, names in (found | {"unused": free}).items() if names}

    def named(self, typed: str, role: str) -> list[str]:
        columns = matching(typed, self.names)
        free = [name for name in columns if name in self.free]
        if "*" in typed and role == "state":
            free = [name for name in free if "next" not in key(name)]
        if not columns:
            raise InputError(f"has no column '{typed}'; correct --{role}")
        if not free:
            raise InputError(f"has '{typed}' in two roles; name each column once")
        if len(free) > 1 and "*" not in typed:
            raise InputError(f"has several columns like '{typed}'; give --{role} a whole name")
        return free

    def usual(self, role: str) -> list[str]:
        # Among names in lower case, T is a temperature or a torque.
        lower = any(name[0].islower() and name not in self.index for name in self.names)
        free = [name for name in self.free if not (lower and _UNIT.sub("", name) == "T")]
        return [name for usual in USUAL[role] for name in free if re.fullmatch(usual, key(name))][
            :1
        ]

    def numbered(self, role: str) -> list[str]:
        """Columns such as x0, x1 and x2, counted from 0 or from 1; or a lone x."""
        matches = {name: m for name in self.free if (m := _NUMBERED.fullmatch(key(name)))}
        for stem in USUAL[role]:
            by_number: dict[int, str] = {}
            for name, match in matches.items():
                if match[1] == stem and by_number.setdefault(int(match[2] or 0), name) != name:
                    other = by_number[int(match[2] or 0)]
                    raise InputError(f"has both the columns {other} and {name}; use --{role}")
            if by_number:
                wanted = range(min(1, *by_number), max(by_number) + 1)
                if missing := [i for i in wanted if i not in by_number]:
                    raise InputError(f"has no column {stem}{missing[0]}; add it, or use --{role}")
                return [by_number[i] for i in wanted]
        return []

    def next_of(self, state: str) -> str:
        """The column such as next_angle or angle_next, if there is one."""
        later = (name for name in self.names if "next" in name.lower() and name != state)
        return next((name for name in later if key(name).replace("next", "") == key(state)), "")

    def next_columns(self, required: bool) -> list[str]:
        """One for each of the state's columns, or else none."""
        pairs = {name: self.next_of(name) for name in self.found["state"]}
        missing = [name for name, later in pairs.items() if not later]
        if required and 0 < len(missing) < len(pairs):
            raise InputError(f"has no column next_{missing[0]}; add it, or use --next")
        return [] if missing else list(pairs.values())
