"""A module for each part of the site, with its templates under the same name."""

from robot_arena.web.pages import (
    account,
    boards,
    corrections,
    experiments,
    files,
    operator,
    policies,
    reference,
    report,
    review,
    sessions,
    sign_in,
    transparency,
)

BLUEPRINTS = [
    part.blueprint
    for part in (
        boards, policies, sessions, transparency, files, reference, sign_in, account, operator,
        review, corrections, experiments, report,
    )
]  # fmt: skip
