import pytest
from sqlalchemy import select

from robot_arena.core.database.tables.people import Credential
from tests.support.api import Caller


def test_secrets_are_stored_only_as_digests(api, person):
    with api.runtime.database.read() as db:
        stored = str(db.execute(select(Credential.__table__)).all())
    assert person.code not in stored and person.secret not in stored


@pytest.mark.parametrize("backend", ["embedded"])
def test_a_new_token_replaces_the_old_and_leaves_the_code(api, person):
    new = api.operator.post(f"/accounts/{person.email}/credentials", {"kinds": ["token"]})
    person.get("/account", 401)
    assert Caller(api.app, new["token"]).get("/account")["email"] == person.email
    assert api.start(Caller(api.app, person.code))


@pytest.mark.parametrize("backend", ["embedded"])
def test_an_address_has_one_account_in_any_letter_case(api, person):
    body = {"email": person.email.upper(), "organization": "New Lab"}
    assert api.operator.post("/accounts", body, 409)["error"]["field"] == "email"
    assert [row["name"] for row in api.visitor.get("/organizations")["items"]] == ["North Lab"]


def test_an_alias_merges_sessions_relations_and_voids(api, person):
    other = api.account("other", "N. Lab")
    api.account("third", "South Lab")
    api.operator.post("/organizations/relations", {"organization": "N. Lab", "other": "South Lab"})
    sessions = [api.complete(person), api.complete(other)]
    void = api.operator.post("/voids", {"organization": "N. Lab", "reason": "rigged"})
    alias = {"alias": "n. lab", "organization": "North Lab"}
    merged = api.operator.post("/organizations/aliases", alias)
    assert merged == {"name": "North Lab", "aliases": ["N. Lab"], "related": ["South Lab"]}
    assert [api.row(session).status for session in sessions] == ["voided"] * 2
    api.operator.post(f"/voids/{void['id']}/restoration", {"reason": "cleared"})
    assert len(api.visitor.get("/sessions", organization="N. LAB")["items"]) == 2
