"""One budget, shared by many plans so that none can starve another."""

from collections.abc import Mapping
from dataclasses import dataclass, field

_ROUNDING = 1e-6


@dataclass
class Account:
    """Actions, or seconds of chip time. What nobody has reserved is the pool."""

    total: float
    spent: float = 0.0
    _reserved: dict[str, float] = field(default_factory=dict)
    _reserved_total: float = 0.0

    @property
    def pool(self) -> float:
        left = self.total - self.spent - self._reserved_total
        return left if left > _ROUNDING else 0.0

    def available_to(self, owner: str | None) -> float:
        return self.pool + self._reserved.get(owner or "", 0.0)

    def reserve(self, amounts: Mapping[str, float]) -> None:
        self._reserved |= amounts
        self._reserved_total += sum(amounts.values())

    def charge(self, owner: str | None, amount: float) -> None:
        """From the owner's reservation first. A negative amount is a refund to it."""
        self.spent += amount
        if owner is not None and owner in self._reserved:
            taken = min(self._reserved[owner], amount)
            self._reserved[owner] -= taken
            self._reserved_total -= taken

    def release(self, owner: str) -> None:
        self._reserved_total -= self._reserved.pop(owner, 0.0)


def share_actions(pool: int, needs: Mapping[str, tuple[int, int]]) -> dict[str, int]:
    """Gives each plan its least need, and an equal share of the rest up to its greatest."""
    spare = pool - sum(least for least, _ in needs.values())
    shares = {}
    # Modest plans first, so that what they cannot use goes to the others.
    by_appetite = sorted(needs.items(), key=lambda item: item[1][1] - item[1][0])
    for served, (owner, (least, greatest)) in enumerate(by_appetite):
        extra = min(greatest - least, max(spare, 0) // (len(needs) - served))
        shares[owner] = least + extra
        spare -= extra
    return shares


def share_seconds(pool: float, estimates: Mapping[str, float]) -> dict[str, float]:
    """Gives each plan its estimate, and an equal share of the rest."""
    spare = (pool - sum(estimates.values())) / len(estimates)
    return {owner: estimate + spare for owner, estimate in estimates.items()}
