import pytest

from tests.experiments.lab import Lab


@pytest.mark.parametrize("backend", ["embedded"])
def test_only_those_who_may_manage_an_experiment_see_its_paths(api):
    sources = {
        "oak": {"lerobot": "/home/my lab/run", "base": "lerobot/pi0", "python": "~/lab/python"},
        "elm": {"function": "./lab/policy.py:act", "files": ["C:\\lab\\weights", "s3://lab/w"]},
        "ash": {"command": ["run", "lab/checkpoints/40k"]},
    }
    entries = [{"name": name, "source": source} for name, source in sources.items()]
    lab = Lab(api, manual=True, policies=entries, published=True, series="weekly")
    for folder in ("--from=/lab/one", "../lab/two"):
        lab.finish(lab.ask(settings={"calibration": folder, "env": "gym_aloha/Cube-v0"})["round"])
        lab.settle()
    assert [each["source"] for each in lab.get()["provenance"]["policies"]] == [*sources.values()]
    assert "../lab/two" in lab.get()["changes"][0]["detail"]
    shown, series = api.visitor.get(lab.path), api.visitor.get("/series/weekly")
    public = str([shown["provenance"], shown["changes"], series["challenges"][0]["provenance"]])
    assert "lab" not in public and "lerobot/pi0" in public and "gym_aloha/Cube-v0" in public
