from pydantic import BaseModel


class ReportSettings(BaseModel):
    pass
