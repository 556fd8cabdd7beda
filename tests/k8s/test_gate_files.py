"""Only the gates' own text changes, however the file was saved."""

import codecs
import json
import os
import re

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from k8s.gates.files import GateFile, Location
from tests.harness import SAMPLES

FILES = sorted((SAMPLES / "gates").iterdir())
OFFLINE = ("--offline", "--yes", "--allow", "restart-control-plane", "-o", "json")
SAVED_AS = {
    "as is": str.encode,
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "BOM": lambda text: codecs.BOM_UTF8 + text.encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "no last newline": lambda text: text.rstrip().encode(),
    "trailing blanks": lambda text: re.sub(r"(?m)(:|true)$", r"\1  ", text).encode(),
    "wide": lambda text: yaml.safe_dump_all(list(yaml.safe_load_all(text)), indent=4).encode(),
    "flow": lambda text: yaml.safe_dump_all(
        list(yaml.safe_load_all(text)), default_flow_style=True
    ).encode(),
    "JSON with tabs": lambda text: json.dumps(
        [*filter(None, yaml.safe_load_all(text))][-1], indent="\t"
    ).encode(),
}


def gate_file(path, content):
    return GateFile(Location(path.name, "manifest" in path.name), content)


def flag_for(path):
    return "--manifest" if "manifest" in path.name else "--spec"


@given(
    st.sampled_from(FILES),
    st.sampled_from(sorted(SAVED_AS)),
    st.dictionaries(
        st.from_regex(r"New[A-Za-z0-9]{0,8}", fullmatch=True), st.booleans(), min_size=1, max_size=3
    ),
)
def test_set_then_unset_gives_the_same_bytes_back(path, saved_as, gates):
    original = gate_file(path, SAVED_AS[saved_as](path.read_text()))
    patched = gate_file(path, original.patched(gates))
    assert patched.settings.gates == {**original.settings.gates, **gates}
    restored = patched.patched(dict.fromkeys(gates))
    if b"null" in original.content and "kubeone" in path.name:  # `null` is not spelt out again
        assert gate_file(path, restored).settings == original.settings
    else:
        assert restored == original.content


@pytest.mark.parametrize(
    ("name", "where", "expected"),
    [
        ("kops.spec.yaml", ["spec", "kubeControllerManager"], {"featureGates": {"A": "true"}}),
        (
            "kubeadm-v1beta3.spec.yaml",
            ["controllerManager"],
            {"extraArgs": {"feature-gates": "A=true"}},
        ),
        (
            "kubeadm-v1beta4.spec.yaml",
            ["controllerManager", "extraArgs", 1],
            {"name": "feature-gates", "value": "A=true"},
        ),
        (
            "kubeone.spec.yaml",
            ["controlPlaneComponents", "controllerManager"],
            {"featureGates": {"A": True}},
        ),
    ],
)
def test_each_tool_gets_its_own_form(name, where, expected):
    path = SAMPLES / "gates" / name
    *_, found = filter(
        None, yaml.safe_load_all(gate_file(path, path.read_bytes()).patched({"A": True}))
    )
    for key in where:
        found = found[key]
    assert found == expected


def test_a_repeated_gate_is_changed_where_it_wins_and_removed_everywhere():
    path = SAMPLES / "gates" / "kops-args.manifest.yaml"
    repeated = gate_file(path, path.read_bytes().replace(b"EphemeralContainers", b"CSIMigration"))
    assert b"'CSIMigration=false, TTL" in repeated.patched({"CSIMigration": False})
    assert b"feature-gates" not in repeated.patched(
        {"CSIMigration": None, "TTLAfterFinished": None}
    )


@pytest.fixture
def manifest(offline):
    path = offline.home / "manifests" / "kcm.yaml"
    path.parent.mkdir()
    path.write_bytes((SAMPLES / "gates" / "kubeadm.manifest.yaml").read_bytes())
    return path


def test_offline_keeps_the_mode_and_the_symlink_and_undoes_exactly(offline, manifest):
    original, link = manifest.read_bytes(), offline.home / "link.yaml"
    link.symlink_to(manifest)
    manifest.chmod(0o640)
    words = ("gates", "set", "CSIMigrationAWS=true", "--manifest", link, *OFFLINE)

    changed = offline(*words, expect=0)

    assert "+    - --feature-gates=CSIMigrationAWS=true" in changed.steps[0]["diff"]
    assert "next upgrade" in str(changed.json["notes"]) and "offline" in str(changed.json["notes"])
    assert link.is_symlink() and manifest.stat().st_mode & 0o777 == 0o640
    assert list(manifest.parent.iterdir()) == [manifest]
    written = manifest.stat().st_ino
    assert offline(*words, expect=0).findings == [] and manifest.stat().st_ino == written
    offline("undo", changed.json["run"], *OFFLINE[1:], expect=0)
    assert manifest.read_bytes() == original


def test_a_file_that_could_not_be_written_gets_no_undo_and_no_pending_note(offline, manifest):
    # Root can write anywhere, so the path leaves no room for the name of the temporary file.
    directory, length = manifest.parent, os.pathconf(manifest, "PC_PATH_MAX") - 10
    while (room := length - len(str(directory))) > 1:
        directory /= "d" * min(room - 1, 200)
    directory.mkdir(parents=True)
    path = manifest.rename(directory / "k.yaml")
    failed = offline(
        "gates", "set", "CSIMigrationAWS=true", "--manifest", path, *OFFLINE[:-2], expect=5
    )
    assert "The file was not changed" in failed.text
    assert "may still take effect" not in failed.text and "volmedic undo" not in failed.text


def test_undo_refuses_a_file_edited_since(offline, manifest):
    run = offline("gates", "set", "CSIMigrationAWS=true", "--manifest", manifest, *OFFLINE).json[
        "run"
    ]
    manifest.write_text(manifest.read_text() + "# mine\n")
    assert "has changed since" in offline("undo", run, *OFFLINE[1:], expect=4).reasons


def test_a_spec_needs_no_permission_and_says_how_to_apply_it(offline):
    spec = offline.home / "cluster.yaml"
    spec.write_bytes((SAMPLES / "gates" / "kops.spec.yaml").read_bytes())
    said = offline(
        "gates", "set", "CSIMigrationAWS=true", "--spec", spec, "--offline", "--yes", expect=0
    ).text
    assert "kops rolling-update cluster --name prod.example.com --yes" in said
    assert (
        "CSIMigrationAWS=true"
        in offline("gates", "show", "--spec", spec, "--offline", expect=0).out
    )


@pytest.mark.parametrize(
    ("gate", "says"),
    [
        ("CSIMigrationAWSComplete=true", "InTreePluginAWSUnregister"),
        ("CSIMigrationAws=true", "CSIMigrationAWS?"),
        ("Frobnicate=true", "--unlisted-gate"),
        ("InTreePluginAWSUnregister=true", "CSIMigration and CSIMigrationAWS"),
    ],
)
def test_rule_10_a_gate_that_would_not_work_is_refused(offline, manifest, gate, says):
    original = manifest.read_bytes()
    assert says in offline("gates", "set", gate, "--manifest", manifest, *OFFLINE, expect=4).out
    assert manifest.read_bytes() == original


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (
            lambda text: text.replace("kube-controller-manager", "kube-scheduler"),
            "manifest of kube-scheduler",
        ),
        (lambda text: text + "  - [", "not valid YAML"),
        (lambda text: text + BOMB, "aliases expand"),
        (lambda text: "[" * 5000, "too deep"),
        (lambda text: text + "#" * 2**20, "over 1 MiB"),
        (lambda text: "", "single Pod"),
    ],
    ids=["scheduler", "broken", "bomb", "deep", "huge", "empty"],
)
def test_a_bad_file_is_refused_clearly(offline, manifest, content, says):
    manifest.write_text(content(manifest.read_text()))
    assert (
        says
        in offline(
            "gates", "set", "CSIMigration=true", "--manifest", manifest, *OFFLINE, expect=1
        ).text
    )
