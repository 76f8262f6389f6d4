from pydantic import BaseModel, Field


class LedgerSettings(BaseModel):
    credits: bool = Field(default=True, description="Whether sessions earn and cost credit.")
    credit_opening: int = Field(default=10, ge=0, description="Granted to a new account.")
    credit_weekly: int = Field(default=5, ge=0, description="Granted to each account every week.")
    credit_reward: int = Field(default=1, ge=0, description="Earned for a counted session.")
    credit_price: int = Field(
        default=1, ge=0, description="Paid for it by the owner of the policy drawn first."
    )
