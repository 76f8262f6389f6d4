"""Who the evidence comes from, and what was left out."""

from flask import Blueprint, render_template

from robot_arena.web import api, links, visitor
from robot_arena.wire.api.boards import Transparency
from robot_arena.wire.api.integrity import HeldSessionPage, VoidPage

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
        left_out=refitted.get(links.chosen("without").get("without", "")),
        voids=api.get(VoidPage, "/voids", page=links.page_number("voids"), per_page=PER_PAGE),
        rejected=api.get(
            HeldSessionPage,
            "/holds",
            decision="rejected",
            page=links.page_number("rejections"),
            per_page=PER_PAGE,
        ),
    )
