"""Manifests that are big, or have a copy beside them."""

import shlex

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from k8s.gates.shell import words_of
from tests.runbooks.ui.test_output import MANIFEST, SET

BINARY = "    - kube-controller-manager\n"
GATE = "CSIMigrationAWS"


@pytest.mark.parametrize("form", ["text", "json", "markdown"])
def test_offline_a_copy_beside_the_manifest_is_named(offline, form):
    for name in ("kcm.yaml", "kcm.yaml.bak"):
        (offline.home / name).write_text(MANIFEST)
    result = offline(*SET, "-o", form, expect=0)
    assert "kcm.yaml.bak" in result.out
    assert "Warning:" in result.err and "kcm.yaml.bak" in result.err
    assert f"{GATE}=true" in (offline.home / "kcm.yaml").read_text()


def as_script(script):
    head, tail = MANIFEST[: MANIFEST.index(BINARY)], MANIFEST[MANIFEST.index("    image:") :]
    return f"{head}    - /bin/sh\n    - -c\n    - {script}\n{tail}"


# Where the work grows by the square, each of these takes hours.
def test_a_script_with_many_assignments(offline):
    path = offline.home / "kcm.yaml"
    path.write_text(as_script("kube-controller-manager --v=2;" + " A=b" * 50_000))
    offline(*SET, expect=0)
    assert f"kube-controller-manager --feature-gates={GATE}=true --v=2;" in path.read_text()


def test_a_gate_that_is_repeated_many_times(offline):
    path, flag = offline.home / "kcm.yaml", "    - --feature-gates="
    path.write_text(MANIFEST.replace(BINARY, BINARY + flag + f"{GATE}=true," * 9000 + "A=true\n"))
    offline("gates", "unset", GATE, *SET[3:], expect=0)
    assert path.read_text() == MANIFEST.replace(BINARY, f"{BINARY}{flag}A=true\n")


def test_a_spec_with_a_gate_that_is_repeated_many_times(offline):
    spec = (
        "apiVersion: kubeadm.k8s.io/v1beta3\nkind: ClusterConfiguration\n"
        "kubernetesVersion: v1.22.4\ncontrollerManager:\n  extraArgs:\n    feature-gates: A=true"
    )
    (offline.home / "spec").write_text(spec + f",{GATE}=true" * 9000)
    offline("gates", "unset", GATE, "--spec", "spec", "--offline", "--yes", expect=0)
    assert (offline.home / "spec").read_text() == spec


def test_an_edit_that_would_take_too_many_tries_is_refused(offline):
    flags = f"    - --feature-gates={GATE}=true\n" * 5000
    (offline.home / "kcm.yaml").write_text(MANIFEST.replace(BINARY, BINARY + flags))
    assert "too many places" in offline("gates", "unset", GATE, *SET[3:], expect=1).text


@given(st.text("ab= '\"\\;|>", max_size=12))
@example(";='")
def test_a_script_splits_as_shlex_splits_it(script):
    lexer = shlex.shlex(script, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        expected = list(lexer)
    except ValueError:
        expected = script.split()
    assert words_of(script) == expected
