import numpy as np
import pytest
import scipy.io

from sightdb import SightdbError, UnreadableFileError
from sightdb.indexer.formats.voc5 import read_model
from tests import made


def test_a_saved_component_is_read_back(tmp_path):
    component = made.random_component(np.random.default_rng(0), (5, 9), 3)
    scipy.io.savemat(tmp_path / "a.mat", {"model": made.voc5_model("thing", component)})
    name, (read,) = read_model(tmp_path / "a.mat")
    assert (name, read.shape_cells, read.mirrored) == ("thing", (5, 9), False)
    for field in ("root", "parts", "anchors_cells", "deformations"):
        assert np.array_equal(getattr(read, field), getattr(component, field))


@pytest.mark.parametrize(("extra_octave", "bias"), [(0, (-3, -2)), (1, (-2, -2))])
def test_the_bias_follows_the_root_s_octave(tmp_path, extra_octave, bias):
    model = made.voc5_model("ring", made.template("ring"))
    model["features"]["extra_octave"] = extra_octave
    for field, weights in (("offset", [-0.5]), ("loc", [1, 2, 3])):
        model["blocks"][model["rules"][0][field]["blocklabel"] - 1]["w"] = weights
    scipy.io.savemat(tmp_path / "a.mat", {"model": model})
    assert read_model(tmp_path / "a.mat")[1][0].bias == bias


def test_the_reference_models_are_three_mirrored_pairs(shared):
    for path in (shared / "reference" / "models").glob("*.mat"):
        name, components = read_model(path)
        assert path.name == f"{name}_final.mat"
        assert [(component.mirrored, len(component.parts)) for component in components] == [(True, 8)] * 3


@pytest.mark.parametrize(
    ("saved", "kind"),
    [
        ({"type": "G"}, "a grammar model"),
        ({"cascade": {"thresh": 0}}, "a cascade model"),
        ({"rootfilters": [1, 2]}, "voc-release3"),
        ({"sbin": 4}, "4-pixel cells"),
        ({"filters": [1, 2]}, "cannot be used"),
    ],
)
def test_other_kinds_are_refused_by_name(tmp_path, saved, kind):
    with pytest.raises(UnreadableFileError, match=rf"other\.mat: .*{kind}"):
        read_model(made.save_model(tmp_path / "other.mat", "ring", **saved))


def test_other_files_are_refused(tmp_path):
    path = tmp_path / "other.mat"
    whole = made.save_model(path, "ring").read_bytes()
    scipy.io.savemat(path, {"x": np.eye(3)})
    causes = {
        path.read_bytes(): "no `model`",
        b"": "not a readable MATLAB file",
        b"plain text " * 30: "not a readable MATLAB file",
        whole[:5000]: "not a readable MATLAB file",
        whole[:124] + b"\0\2IM" + whole[128:]: "MATLAB 7.3",
    }
    for content, cause in causes.items():
        path.write_bytes(content)
        with pytest.raises(UnreadableFileError, match=cause):
            read_model(path)
    with pytest.raises(UnreadableFileError, match="No such file"):
        read_model(tmp_path / "absent.mat")


def test_an_import_is_all_or_none(library, tmp_path):
    ring = made.save_model(tmp_path / "ring.mat", "ring")
    bad = made.save_model(tmp_path / "b.mat", "cross", type="G")
    with pytest.raises(UnreadableFileError):
        library.import_classes([ring, bad])
    with pytest.raises(SightdbError, match="2 of these models are named 'ring'"):
        library.import_classes([ring, ring])
    assert library.classes() == []


def test_a_name_is_reused_only_with_replace(shapes, tmp_path):
    path = made.save_model(tmp_path / "a.mat", "cross")
    with pytest.raises(SightdbError, match="'ring' already exists; add --replace"):
        shapes.import_classes(path, name="RING")
    (info,) = shapes.import_classes(path, name="RING", replace=True)
    assert (info.name, info.version, info.parts, info.source) == ("ring", 2, 4, str(path))
    assert [(info.name, info.version) for info in shapes.classes()] == [("cross", 1), ("ring", 2)]


def test_names_are_compared_without_case_and_stay_as_typed(library, database):
    names = ["Stra\u00dfe", "Caf\u00e9", "Sprenger's tulip", "and", "=1+1", "<b>", "100%"]
    made.register(database, *["ring"] * len(names), names=names)
    assert [library.classes(name)[0].name for name in ["STRASSE", "cafe\u0301 ", *names[2:]]] == names
    with pytest.raises(SightdbError, match=r"no class 'amd'; did you mean 'and'\? `sightdb class list`"):
        library.classes("amd")
    for name in ("", "a\0b", "x" * 201, "\udce9"):
        with pytest.raises(SightdbError, match="cannot name a class"):
            library.classes(name)


def test_classes_are_found_by_words_or_mid_and_suggested_among_many(library, database):
    names = [*(f"weed {n}" for n in range(400)), "Irish Terrier", "terrier, Cairn", "100% _wool_"]
    made.register(database, *["ring"] * len(names), names=names)
    library.link_class("weed 7", "/m/0bt9lr")

    def found(words, limit=None):
        return [info.name for info in library.find_classes(words, limit=limit)]

    assert found("TERRIER") == ["Irish Terrier", "terrier, Cairn"]
    assert (found("cairn terr"), found("m.0bt9lr"), found("cat")) == (["terrier, Cairn"], ["weed 7"], [])
    assert found("%") == found("_") == found("", 1) == ["100% _wool_"]
    assert len(found("")) == 403
    with pytest.raises(SightdbError, match="did you mean 'irish terrier'"):
        library.classes("irsh terier")
