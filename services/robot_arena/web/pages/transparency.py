"""Who the evidence comes from, and what was left out."""

from flask import Blueprint, render_template

from robot_arena.web import api, links, visitor
from robot_arena.wire.api.boards import Movement, Transparency
from robot_arena.wire.api.integrity import HeldSession, Void
from robot_arena.wire.api.people import Organization

PER_PAGE = 20

blueprint = Blueprint("transparency", __name__)


@blueprint.get("/transparency")
def overview() -> str:
    report = api.get(Transparency, "/transparency", platform=links.platform())
    refitted = {each.organization: each for each in report.organizations if each.without}
    return render_template(
        "transparency.html",
        report=report,
        platforms=visitor.arena().platforms,
        left_out=refitted.get(_present_name(links.chosen("without").get("without"))),
        largest_moves={name: _largest_move(each.without or []) for name, each in refitted.items()},
        voids=api.page(Void, "/voids", page=links.page_number("voids"), per_page=PER_PAGE),
        rejected=api.page(
            HeldSession,
            "/holds",
            decision="rejected",
            page=links.page_number("rejections"),
            per_page=PER_PAGE,
        ),
    )


def _present_name(organization: str | None) -> str:
    """The name of the organization that has, or once had, this spelling. Empty if none has."""
    found = api.page(Organization, "/organizations", name=organization) if organization else None
    return found.items[0].name if found and found.items else ""


def _largest_move(movements: list[Movement]) -> float | None:
    """The largest change in a ranked policy's score, or in any score if none is ranked."""
    ranked = [line for line in movements if line.rank_before] or movements
    return max((abs(line.change) for line in ranked if line.change is not None), default=None)
