from pathlib import Path
from typing import Annotated

import typer

from robot_arena.cli.output import Format, FormatOption, note, show


def score_model(
    file: Annotated[
        Path, typer.Argument(help="The RoboArena paper's sessions: `session_id` and `feedback`.")
    ],
    output: FormatOption = Format.TABLE,
) -> None:
    """Score how well the model in ARENA_LLM_* reads feedback. Needs no arena."""
    from robot_arena.core.settings import load_settings
    from robot_arena.reports.reading import scoring
    from robot_arena.sheets.files import read_grid

    grid = read_grid(file, {"session_id": (), "feedback": ()})
    ids = (text.strip().lower() for text in grid["session_id"].texts())
    feedback = dict(zip(ids, grid["feedback"].texts(), strict=True))
    scores = scoring.score_model(load_settings(), feedback, note)
    show([vars(score) for score in scores], output)
    note("The reference is model-labelled, and uses the built-in behaviours.")
