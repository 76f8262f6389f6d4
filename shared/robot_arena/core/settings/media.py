from pydantic import BaseModel, Field


class MediaSettings(BaseModel):
    video_max_bytes: int = Field(
        default=2**29, ge=1, description="A larger video is kept, but flagged and not shown."
    )
    video_max_frames: int = Field(default=36_000, ge=1, description="So is one with more frames.")
    video_max_pixels: int = Field(
        default=4096 * 2304, ge=1, description="So is one with more pixels in a frame."
    )
    video_cpu_seconds: float = Field(
        default=120, gt=0, description="So is one that takes more processor time to check."
    )
    video_memory_bytes: int = Field(
        default=768 * 2**20, ge=2**27, description="So is one that takes more memory, on Linux."
    )
