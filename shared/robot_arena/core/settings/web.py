from pydantic import BaseModel, Field


class WebSettings(BaseModel):
    site_name: str = Field(
        default="Robot Arena", min_length=1, max_length=60, description="Heads every page."
    )
    site_sign_in_days: int = Field(
        default=14, ge=1, le=400, description="How long a browser keeps its sign-in cookie."
    )
    site_sign_in_attempts: int = Field(
        default=10,
        ge=1,
        description="Wrong tokens a minute that close the sign-in form to an address for the rest "
        "of that minute, in each broker process.",
    )
