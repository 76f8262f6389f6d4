from pydantic import BaseModel, Field


class RankingSettings(BaseModel):
    min_comparisons: int = Field(
        default=100, ge=0, description="A policy with fewer comparisons is provisional."
    )
