"""Balances and their history."""

from datetime import datetime
from enum import StrEnum

from pydantic import BaseModel, Field


class EntryKind(StrEnum):
    OPENING = "opening"
    WEEKLY = "weekly"
    EXPIRY = "expiry"
    REWARD = "reward"
    CHARGE = "charge"
    REWARD_REVERSAL = "reward-reversal"
    CHARGE_REVERSAL = "charge-reversal"
    EXPIRY_REVERSAL = "expiry-reversal"


class Credits(BaseModel):
    """It shows counted sessions only, so that it cannot tell which policy is in an open one."""

    email: str
    enabled: bool = Field(description="Whether this arena uses credit.")
    balance: int = Field(description="`granted` plus `earned`.")
    granted: int
    earned: int = Field(description="It never expires. Below zero, it is a debt.")
    expiring: int = Field(description="The part of `granted` that expires at `next_grant_at`.")
    next_grant: int
    next_grant_at: datetime | None
    reward: int = Field(description="Earned for a counted session.")
    price: int = Field(description="Paid for it by the owner of the policy drawn first.")


class CreditEntry(BaseModel):
    id: int
    kind: EntryKind
    amount: int
    session_id: str | None
    created_at: datetime
