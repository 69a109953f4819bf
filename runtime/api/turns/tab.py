"""What an attempt has spent. A step stores its share with its result; the rest goes last."""

from typing import Any

from perdure.actors.history.records import Amounts
from perdure.actors.history.spending import lineage_after, total
from perdure.actors.turns.claimed import Claimed
from perdure.actors.turns.commit import Commit
from perdure.actors.turns.release import Release


class Tab:
    def __init__(self) -> None:
        self._spent: Amounts = {}
        # By the run of the step that has spent it.
        self.unrecorded: dict[object, Amounts] = {}

    def add(self, run: object, amounts: Amounts) -> None:
        self._spent = total(self._spent, amounts)
        self.unrecorded[run] = total(self.unrecorded.get(run, {}), amounts)

    def as_arguments(self, claimed: Claimed) -> dict[str, Any]:
        """Of a commit or a release."""
        return {
            "spent": self._spent,
            "unrecorded": total(*self.unrecorded.values()),
            "lineage": lineage_after(claimed.lineage, claimed.agent, claimed.turn),
        }


def release_for(commit: Commit, error: str | None = None) -> Release:
    """In place of a commit that was not made. What was spent still counts."""
    spent = {"spent": commit.spent or {}, "unrecorded": commit.unrecorded or {}}
    return Release(commit.agent, commit.lease, error, lineage=commit.lineage, **spent)  # type: ignore[arg-type]
