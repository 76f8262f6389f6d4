import httpx
import pytest
from sqlalchemy import select

from robot_arena.core.database.tables.sessions import Upload
from robot_arena.core.objects.store import StoreUnavailable
from tests.support.api import Api

pytestmark = pytest.mark.parametrize("backend", ["servers"])


@pytest.fixture
def upload(runtime):
    """Functions that send five bytes to the store, and that confirm them to the broker."""
    api = Api(runtime)
    for name in ("alpha", "beta"):
        api.policy(name, baseline=True)
    person = api.account()
    api.play(person, session_id := api.start(person))
    path = f"/sessions/{session_id}/episodes/A/files/left"
    target = person.post(f"{path}/target", {"size": 5})

    def send(content):
        httpx.put(target["url"], content=content, trust_env=False).raise_for_status()

    def confirm(*status):
        person.post(f"{path}/confirmation", {"upload_id": target["upload_id"]}, *status)

    return send, confirm


def recorded(runtime):
    with runtime.database.read() as db:
        (key,) = db.scalars(select(Upload.key))
    return key, b"".join(runtime.objects.read(key))


def test_a_confirmed_upload_cannot_be_changed_through_its_url(runtime, upload):
    send, confirm = upload
    confirm(409)
    for content in (b"first", b"other"):
        send(content)
        confirm()
    key, content = recorded(runtime)
    assert content == b"first"
    assert list(runtime.objects.listing()) == [(key, 5)]


def test_a_confirmation_cut_off_after_the_copy_can_be_sent_again(runtime, upload, monkeypatch):
    def fail(key):
        raise StoreUnavailable("the object store failed")

    send, confirm = upload
    send(b"first")
    with monkeypatch.context() as patch:
        patch.setattr(runtime.objects, "size", fail)
        confirm(503)
    confirm()
    assert recorded(runtime)[1] == b"first"


def test_a_confirmation_overtaken_by_its_repeat_succeeds(runtime, upload, monkeypatch):
    def copy_late(name, key):
        monkeypatch.undo()
        confirm()
        runtime.objects.copy_upload(name, key)

    send, confirm = upload
    send(b"first")
    monkeypatch.setattr(runtime.objects, "copy_upload", copy_late)
    confirm()
    assert recorded(runtime)[1] == b"first"
