import sys
import time
from typing import Annotated, Any

import typer

from robot_arena.cli.output import Format, FormatOption, new_app, note, show
from robot_arena.cli.platforms.naming import PlatformOption, registered_name
from robot_arena.cli.policies.policy_check import (
    OpenpiOption,
    check,
    read_openpi_config,
    require_sendable,
)
from robot_arena.cli.policies.policy_serve import serve
from robot_arena.local.connection import connect
from robot_arena.wire.client import segment

CHECK_WAIT_SECONDS = 60

app = new_app("Register, check and admit policy servers.")
app.command()(check)
app.command()(serve)

Reason = Annotated[str | None, typer.Option(help="For the record.")]
Description = Annotated[str | None, typer.Option(help="Shown on the policy's page.")]
OpenSource = Annotated[bool | None, typer.Option(help="Boards can be filtered by it.")]
Baseline = Annotated[bool | None, typer.Option(help="Free, and open to every lab. Operators only.")]
Authorization = Annotated[
    str | None,
    typer.Option(
        envvar="POLICY_AUTHORIZATION", help="The server's Authorization header: `Api-Key KEY`."
    ),
]

_WEIGHTS = {
    None: None,
    "unconfirmed": "Its address changed. Run `arena policy update` with --same-weights, "
    "or with --new-weights.",
    "changed": "Its server states other weights. Run `arena policy release`, or put them back.",
}
_COLUMNS = (
    "name",
    "version",
    "status",
    "in_pool",
    "platform",
    "organization",
    "comparisons",
    "url",
    "problem",
)


@app.command()
def add(
    name: str,
    url: str,
    version: Annotated[str | None, typer.Option(help="Its first version. Default: 1.")] = None,
    owner: Annotated[str | None, typer.Option(help="An e-mail address. Default: you.")] = None,
    platform: PlatformOption = None,
    description: Description = None,
    open_source: OpenSource = None,
    baseline: Baseline = None,
    authorization: Authorization = None,
    openpi_config: OpenpiOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Register a policy server, at a ws:// or wss:// URL."""
    require_sendable(url, authorization)
    body = _fields(
        openpi_config,
        name=name,
        url=url,
        version=version,
        owner=owner,
        platform=platform and registered_name(platform),
        description=description,
        open_source=open_source,
        baseline=baseline,
        authorization=authorization,
    )
    _show_policy(connect().post("/policies", body), output)


@app.command()
def update(
    name: str,
    url: str | None = None,
    same_weights: Annotated[
        bool | None,
        typer.Option("--same-weights/--new-weights", help="What the new address serves."),
    ] = None,
    version: Annotated[
        str | None, typer.Option(help="The name of the new weights. Default: the next number.")
    ] = None,
    description: Description = None,
    open_source: OpenSource = None,
    baseline: Baseline = None,
    authorization: Authorization = None,
    openpi_config: OpenpiOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Change a policy. A changed server is out of the pool until it has been checked."""
    require_sendable(url, authorization)
    if version and same_weights is None:
        same_weights = False
    if url and same_weights is None and _at_a_terminal():
        same_weights = _ask_about_weights(name, url)
    body = _fields(
        openpi_config,
        url=url,
        same_weights=same_weights,
        version=version,
        description=description,
        open_source=open_source,
        baseline=baseline,
        authorization=authorization,
    )
    _show_policy(connect().call("PATCH", _path(name), body), output)


@app.command()
def release(
    name: str,
    version: str,
    url: Annotated[str | None, typer.Option(help="Default: the present address.")] = None,
    authorization: Authorization = None,
    openpi_config: OpenpiOption = None,
    reason: Reason = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Start a version for new weights, with its own score. Start its server first."""
    require_sendable(url, authorization)
    body = _fields(
        openpi_config, version=version, url=url, authorization=authorization, reason=reason
    )
    policy = connect().post(f"{_path(name)}/versions", body)
    _show_policy(policy, output)
    if policy["status"] == "submitted":
        note("It joins the pool after its format check and `arena policy approve`.")


@app.command()
def versions(name: str, output: FormatOption = Format.TABLE) -> None:
    """List a policy's versions, with their scores on the leaderboard's scale."""
    client = connect()
    policy = client.get(_path(name))
    board = client.get("/leaderboard", platform=policy["platform"], versions="all")
    lines = {line["policy"]: line for line in board.get("policies", ())}
    rows = [
        each | {key: lines.get(each["title"], {}).get(key) for key in ("score", "low", "high")}
        for each in policy["versions"]
    ]
    show(rows, output)


@app.command()
def rename(
    name: str, new_name: str, reason: Reason = None, output: FormatOption = Format.TABLE
) -> None:
    """Rename a policy. Its results follow, and its former name still leads to it."""
    body = {"name": new_name, "reason": reason}
    _show_policy(connect().post(f"{_path(name)}/rename", body), output)


@app.command("list")
def list_policies(
    hidden: Annotated[bool, typer.Option("--hidden", help="Include hidden ones.")] = False,
    output: FormatOption = Format.TABLE,
) -> None:
    """List the policies."""
    policies = list(connect().items("/policies", hidden=hidden or None))
    show(list(map(_row, policies)), output, document=policies, columns=_COLUMNS)


@app.command("show")
def show_policy(name: str, output: FormatOption = Format.TABLE) -> None:
    """Show a policy, and to its owner the steps of its last format check."""
    policy = connect().get(_path(name))
    _show_policy(policy, output)
    if output is Format.TABLE and policy["server"] and policy["server"]["steps"]:
        print()
        show(policy["server"]["steps"], output)


@app.command()
def failures(name: str, output: FormatOption = Format.TABLE) -> None:
    """List your policy's failures in sessions, with its tracebacks."""
    show(list(connect().items(f"{_path(name)}/failures")), output)


@app.command()
def approve(name: str, reason: Reason = None, output: FormatOption = Format.TABLE) -> None:
    """Put a policy into the pool, and wait for its format check if that is still running."""
    client = connect()
    policy = client.post(f"{_path(name)}/approve", {"reason": reason})
    deadline = time.monotonic() + CHECK_WAIT_SECONDS
    while policy["server"]["healthy"] is None and time.monotonic() < deadline:
        time.sleep(0.2)
        policy = client.get(_path(name))
    _show_policy(policy, output)
    if not policy["in_pool"]:
        note(f"Approved, but it joins the pool only when {_awaited(policy)}.")


def _awaited(policy: dict[str, Any]) -> str:
    """What keeps an approved policy out of the pool."""
    if policy["hidden"]:
        return "it is shown again, by `arena policy unhide`"
    if policy["server"]["weights"] == "unconfirmed":
        return "`arena policy update` says --same-weights or --new-weights for its new address"
    if policy["server"]["weights"] == "changed":
        return "its weights are put back, or the new ones are released by `arena policy release`"
    return "its server has passed the format check"


def _add_action(action: str, summary: str) -> None:
    @app.command(action, help=summary)
    def act(name: str, reason: Reason = None, output: FormatOption = Format.TABLE) -> None:
        _show_policy(connect().post(f"{_path(name)}/{action}", {"reason": reason}), output)


_add_action("pause", "Take a policy out of the pool for a while.")
_add_action("resume", "Put a paused policy back.")
_add_action("retire", "Take a policy out for good. Its results stay.")
_add_action("recheck", "Run the arena's format check again.")
_add_action("hide", "Leave a junk policy out of the boards, the list and the pool.")
_add_action("unhide", "Show a hidden policy again.")


def _at_a_terminal() -> bool:
    return sys.stdin.isatty()


def _ask_about_weights(name: str, url: str) -> bool | None:
    """Whether the weights are the same, or None if the address is not new."""
    policy = connect().get(_path(name))
    if not policy["server"] or policy["server"]["url"] == url:
        return None
    question = f"Does the new address serve the same weights as version {policy['version']}?"
    return typer.confirm(question, default=None, err=True)


def _path(name: str) -> str:
    return f"/policies/{segment(name)}"


def _fields(openpi_config: str | None, **values: object) -> dict[str, object]:
    if openpi_config:
        values["openpi_config"] = read_openpi_config(openpi_config).model_dump(exclude_none=True)
    return {name: value for name, value in values.items() if value is not None}


def _row(policy: dict[str, Any]) -> dict[str, Any]:
    server = policy["server"] or {}
    problem = _WEIGHTS[server.get("weights")] or server.get("pause_reason") or server.get("error")
    problem = "It is hidden." if policy["hidden"] else problem
    return policy | {"url": server.get("url"), "problem": problem}


def _show_policy(policy: dict[str, Any], output: Format) -> None:
    show([_row(policy)], output, document=policy, columns=_COLUMNS)
