import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from robot_arena.evaluator.config import read_config
from robot_arena.evaluator.errors import EvaluationError

OFFICIAL = """\
evaluator_email: evaluator@example.org
institution: North Lab
evaluator_code: "secret-code"  # from the operator
logging_server_ip: 127.0.0.1:8400
third_person_camera: right_image
cameras:
  - name: left
    id: 11111111
  - name: right
    id: 22222222
  - name: wrist
    id: 01234567
"""
OURS = """\
arena: http://127.0.0.1:8400/
code: secret-code
third_person_camera: right
cameras: {left: 11111111, right: "22222222", wrist: 01234567}
"""


def read(folder, content):
    path = folder / "lab.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_config(path)


@pytest.mark.parametrize(
    "content",
    [
        OFFICIAL,
        OURS,
        OFFICIAL.replace("evaluator_email", "evaluator_name"),
        OFFICIAL.replace("\n", "\r\n").encode("utf-8-sig"),
        OFFICIAL.encode("utf-16"),
        OFFICIAL.replace(" ", "\N{NO-BREAK SPACE}"),
        OFFICIAL.replace(": ", ":\t"),
        OFFICIAL.replace("name: l", "Name: L").replace("logging_server_ip", "Logging-Server-IP"),
        f"---\n\n{OFFICIAL}max_steps:\n",
    ],
)
def test_each_spelling_gives_the_same_station(tmp_path, content):
    config = read(tmp_path, content)
    assert "secret" not in repr(config)
    assert config.model_dump() == {
        "arena": "http://127.0.0.1:8400",
        "code": "secret-code",
        "robot": "droid",
        "robot_options": {},
        "python": None,
        "platform": None,
        "cameras": {"left": "11111111", "right": "22222222", "wrist": "01234567"},
        "third_person_camera": "right",
        "max_steps": None,
        "folder": tmp_path / "lab-sessions",
        "keep_sent": True,
        "videos": "all",
        "video_size": "small",
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "lines of `key: value`"),
        ("code: x", "arena: give the arena's address"),
        (OFFICIAL.replace("127.0.0.1", "ws://host"), "logging_server_ip: must look like"),
        (OFFICIAL.replace("8400", "port"), "logging_server_ip: "),
        (OFFICIAL + "arena: elsewhere", "one setting"),
        (OFFICIAL + "max_step: 10", "did you mean max_steps"),
        (OFFICIAL + "gpu: 1", "unknown key 'gpu'"),
        (OFFICIAL + "beside: /", "unknown key 'beside'"),
        (OFFICIAL.replace("id: 2", "serial: 2"), "cameras: unknown key 'serial'"),
        (OFFICIAL + "folder: ~sessions", "folder: ~sessions is nobody's home"),
        (OFFICIAL + "max_steps: 0", "max_steps: "),
        (OFFICIAL + "max_steps: yes", "max_steps: "),
        (OFFICIAL + "institution: Other", "line 13: institution is given twice"),
        (OFFICIAL.replace("name: right", "name: left"), "left is listed twice"),
        (OFFICIAL.replace("name: right", "name: top"), "'top' is not left, right or wrist"),
        (OFFICIAL.replace("  ", "\t"), "line 8: .* spaces, not tabs"),
        (OFFICIAL.replace("right_image", "wrist"), "third_person_camera: "),
        (OFFICIAL.replace('code"', "code"), "not valid YAML"),
        (OFFICIAL.replace("-code", " code"), "evaluator_code: "),
        ("arena: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("institution: Université".encode("latin-1"), "UTF-8"),
        pytest.param("- " * 1000, "nested too deeply", id="deep"),
        pytest.param("a: &a [*a]", "aliases make over", id="holds itself"),
        pytest.param(
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30)),
            "aliases make over",
            id="multiplies",
        ),
        pytest.param("#" * 2**21, "limit of 1 MiB", id="large"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause_and_without_the_code(tmp_path, content, message):
    with pytest.raises(EvaluationError, match=message) as refusal:
        read(tmp_path, content)
    assert "secret" not in str(refusal.value)


def test_only_droids_camera_names_have_other_spellings(tmp_path):
    config = read(tmp_path, "arena: a\nplatform: libero\ncameras: [image, wrist_image]")
    assert list(config.cameras) == ["image", "wrist_image"]


def test_lerobots_own_section_names_the_robot(tmp_path):
    config = read(tmp_path, "arena: a\nrobot: {type: koch_follower}\nrobot_options: {rate: 20}")
    assert config.robot == "lerobot"
    assert config.robot_options == {"type": "koch_follower", "rate": 20}


def test_the_environments_token_goes_only_to_its_own_arena(tmp_path, monkeypatch):
    monkeypatch.setenv("ARENA_URL", "https://arena.example.org/")
    monkeypatch.setenv("ARENA_TOKEN", "token")
    usual, other = (read(tmp_path, text) for text in ("robot: droid", "arena: example.org"))
    assert (usual.arena, usual.code, other.code) == ("https://arena.example.org", "token", "")


@given(st.integers(0, len(OFFICIAL)), st.text("[]{}:,-&*!|>'\"#?~ \n\t0a.", max_size=6))
def test_a_slip_of_the_hand_never_crashes(tmp_path_factory, place, slip):
    with contextlib.suppress(EvaluationError):
        config = read(tmp_path_factory.getbasetemp(), OFFICIAL[:place] + slip + OFFICIAL[place:])
        assert config.arena.startswith("http")
