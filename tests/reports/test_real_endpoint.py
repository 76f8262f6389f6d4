"""Opt-in: it proves the wiring of the endpoint that ARENA_LLM_* names, not a model's quality.

SmolVLM-256M-Instruct will do on a CPU. Convert it with llama.cpp's `convert_hf_to_gguf.py`, once
plain and once with `--mmproj`, set `clip.vision.preproc_image_size` to 512 in the second file with
`gguf_set_metadata.py`, and serve both with `llama-server`. Then set TEST_REAL_ENDPOINT=1,
ARENA_LLM_CONTEXT_TOKENS=8192, ARENA_LLM_REPLY_TOKENS=800 and ARENA_LLM_TIMEOUT_SECONDS=1500.
"""

import os

import pytest
from PIL import Image, ImageDraw
from sqlalchemy import select

from robot_arena.core.database.tables.reports import ModelDay, PolicyReport
from robot_arena.reports.labelling.categories import load_categories
from tests.reports.rig import FEEDBACK, Rig

# Read on import, since the suite hides ARENA_* from its tests.
SETTINGS = {
    name.removeprefix("ARENA_").lower(): value
    for name, value in os.environ.items()
    if name.startswith("ARENA_LLM_")
}


@pytest.mark.skipif(
    not os.environ.get("TEST_REAL_ENDPOINT"), reason="set TEST_REAL_ENDPOINT=1 and ARENA_LLM_*"
)
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("backend", ["embedded"])
def test_a_label_and_a_report(open_runtime):
    rig = Rig(open_runtime(**SETTINGS, report_new_sessions=2, event_retry_seconds=0))
    settings = rig.runtime.settings
    assert settings.llm_vision_model and settings.llm_text_model, "set both models"
    filmed, unfilmed = rig.add() + rig.add(a="gamma", b="alpha", instruction="open the drawer")
    picture = Image.new("RGB", (512, 288), "tan")
    ImageDraw.Draw(picture).ellipse((200, 100, 320, 220), "blue")
    rig.ingest(filmed, rig.upload(filmed, "left")[0], picture)
    rig.drain()

    assert [row.error for row in rig.undone()] == []
    seen, read = rig.label(filmed), rig.label(unfilmed)
    assert (seen["model"], seen["frames"]) == (settings.llm_vision_model, 1)
    assert (read["model"], read["frames"]) == (settings.llm_text_model, 0)
    assert {seen["category"], read["category"]} <= set(load_categories().names)
    with rig.runtime.database.read() as db:
        writing = db.get_one(PolicyReport, filmed.episode("A").version_id).writing
        assert db.scalar(select(ModelDay.tokens)) > 0
    report = rig.report()
    print(seen, read, writing, report.byline, sep="\n")
    assert writing["model"] and report.behaviours.sessions == 2
    for cited in report.citations():
        assert cited.session_id in (filmed.public_id, unfilmed.public_id)
        assert (cited.quote or "") in FEEDBACK
