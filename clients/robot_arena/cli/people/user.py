from typing import Annotated, Any

import typer

from robot_arena.cli.output import Format, FormatOption, new_app, note, printable, show, show_one
from robot_arena.local.connection import connect
from robot_arena.wire.api.people import Role
from robot_arena.wire.client import segment

app = new_app("Make accounts, and replace or revoke their codes and tokens.")

Roles = Annotated[
    list[Role] | None,
    typer.Option(
        "--role",
        metavar="ROLE",
        case_sensitive=False,
        help="evaluator, submitter or operator; repeatable. A new account has the first two.",
    ),
]
Trained = Annotated[bool | None, typer.Option(help="May supervise new policies' trials.")]
_CAMERAS = "The station's cameras; a new account has them all"
External = Annotated[int | None, typer.Option(metavar="", min=0, max=2, rich_help_panel=_CAMERAS)]
Camera = Annotated[bool | None, typer.Option(rich_help_panel=_CAMERAS)]
Code = Annotated[bool, typer.Option("--code", help="Only the access code.")]
Token = Annotated[bool, typer.Option("--token", help="Only the token.")]

_COLUMNS = ("email", "organization", "roles", "trained", "pseudonym", "has_code", "has_token")


@app.command()
def add(
    email: str,
    org: Annotated[str, typer.Option(help="The organization, which is made if it is new.")],
    role: Roles = None,
    trained: Trained = None,
    external_cameras: External = None,
    wrist_camera: Camera = None,
    stereo_cameras: Camera = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Make an account, and print its access code and token once."""
    station = _given(
        external_cameras=external_cameras, wrist_camera=wrist_camera, stereo_cameras=stereo_cameras
    )
    account = _given(
        email=email, organization=org, roles=role, trained=trained, station=station or None
    )
    _show_secrets(connect().post("/accounts", account), output)


@app.command("list")
def list_accounts(output: FormatOption = Format.TABLE) -> None:
    """List the accounts."""
    show(list(connect().items("/accounts")), output, columns=_COLUMNS)


@app.command()
def update(
    email: str,
    role: Roles = None,
    trained: Trained = None,
    external_cameras: External = None,
    wrist_camera: Camera = None,
    stereo_cameras: Camera = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Set an account's roles, training or cameras."""
    station = _given(
        external_cameras=external_cameras, wrist_camera=wrist_camera, stereo_cameras=stereo_cameras
    )
    change = _given(roles=role, trained=trained, station=station or None)
    account = connect().call("PATCH", f"/accounts/{segment(email)}", change)
    show_one(account, output, _COLUMNS)


@app.command()
def reissue(
    email: str, code: Code = False, token: Token = False, output: FormatOption = Format.TABLE
) -> None:
    """Replace an account's access code and token."""
    path = f"/accounts/{segment(email)}/credentials"
    _show_secrets(connect().post(path, _kinds(code, token)), output)


@app.command()
def revoke(
    email: str, code: Code = False, token: Token = False, output: FormatOption = Format.TABLE
) -> None:
    """Revoke an account's access code and token."""
    account = connect().post(f"/accounts/{segment(email)}/revocation", _kinds(code, token))
    show_one(account, output, _COLUMNS)


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _kinds(code: bool, token: bool) -> dict[str, list[str]]:
    return {} if code == token else {"kinds": ["code" if code else "token"]}


def _show_secrets(credentials: dict[str, Any], output: Format) -> None:
    if output is Format.TABLE:
        # One to a line, so that a narrow terminal does not fold them.
        for name, value in _given(**credentials).items():
            print(f"{name:<13} {printable(value)}")
        note(
            "The code is for the robot's client and the token for the site. Neither is shown again."
        )
    else:
        show_one(credentials, output)
