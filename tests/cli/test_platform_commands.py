import json

import pytest
import yaml

from robot_arena.cli.output import CommandError, Format
from robot_arena.cli.platforms import platform
from robot_arena.cli.policies import policy
from robot_arena.cli.policies.policy_check import check
from robot_arena.errors import UserError
from robot_arena.wire.errors import ArenaError
from robot_arena.wire.platforms import parse_platform
from tests.evaluator.arena import Arena
from tests.support.api import OPERATOR_TOKEN
from tests.support.platforms import ARM, ARM_FILE, ARM_GREETING, arm_file, hold_still
from tests.support.policy_servers import PolicyServer

URL = "ws://127.0.0.1:9"


@pytest.fixture
def backend():
    return "embedded"


@pytest.fixture
def arena(open_runtime, monkeypatch):
    with Arena(open_runtime) as arena:
        monkeypatch.setenv("ARENA_URL", arena.url)
        monkeypatch.setenv("ARENA_TOKEN", OPERATOR_TOKEN)
        yield arena


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "arm.yaml").write_text(yaml.safe_dump(ARM_FILE))
    return path


@pytest.fixture
def printed(capsys):
    def output_of(command, *arguments, **options):
        capsys.readouterr()
        command(*arguments, **options)
        # The arena in this process logs to the same stream.
        lines = capsys.readouterr().out.splitlines()
        return "\n".join(line for line in lines if not line[:4].isdigit())

    return output_of


def test_a_platform_is_added_listed_shown_and_checked_against_by_name(arena, file, printed):
    platform.add(file)

    listed = json.loads(printed(platform.list_platforms, Format.JSON))
    assert [each["name"] for each in listed if not each["built_in"]] == ["ARM"]
    assert parse_platform(yaml.safe_load(printed(platform.show_platform, "arm"))) == ARM
    with PolicyServer(greeting=ARM_GREETING, reply=hold_still) as server:
        check(server.url, platform="arm")
    with pytest.raises(ArenaError, match="there is no platform 'LEG'"):
        check(URL, platform="leg")


def test_a_faulty_file_is_refused_by_name_with_no_arena(file):
    file.write_text(yaml.safe_dump(arm_file(hgih=[1])))
    with pytest.raises(UserError, match=r"arm\.yaml: actions\.joint_position: unknown key 'hgih'"):
        platform.add(file)


def test_a_file_given_with_a_policy_is_stored_only_for_an_operator(arena, file, monkeypatch):
    submitter = arena.api.account().secret
    with monkeypatch.context() as patch, pytest.raises(CommandError, match="ask an operator"):
        patch.setenv("ARENA_TOKEN", submitter)
        policy.add("one", URL, platform=str(file))

    policy.add("one", URL, platform=str(file))
    monkeypatch.setenv("ARENA_TOKEN", submitter)
    policy.add("two", URL, platform=str(file))

    assert len(arena.api.visitor.get("/policies", platform="arm")["items"]) == 2
    file.write_text(yaml.safe_dump(ARM_FILE | {"rate": 10}))
    with pytest.raises(CommandError, match="rate is 10, where ARM has 30"):
        policy.add("three", URL, platform=str(file))
