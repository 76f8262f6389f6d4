from pydantic import BaseModel


class MediaSettings(BaseModel):
    pass
