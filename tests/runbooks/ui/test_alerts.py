"""--notify and -o prometheus."""

import json
import threading

import pytest
from prometheus_client.parser import text_string_to_metric_families

from runbooks.dumps import capture
from runbooks.sandbox.wire import Reply, Server
from tests.harness import NOW, ROOT, SAMPLES
from tests.playbooks.scenes import Scene
from tests.playbooks.test_mounting import FAILED, mounting

STUCK = ("diagnose", *NOW, "--from", ROOT / "runbooks/data/stuck-detaching.json")
SECRET = "T0KEN-of-the-hook"


@pytest.fixture
def hook():
    """Answers with each of `statuses` in turn; None hangs."""
    over = threading.Event()

    def answer(request):
        server.got.append(json.loads(request.body))
        status = server.statuses[min(len(server.got), len(server.statuses)) - 1]
        return Reply(status, SECRET.encode()) if status else over.wait() and None

    server = Server(answer)
    server.got, server.statuses, server.secret_url = [], [200], f"{server.url}/{SECRET}"
    yield server
    over.set()
    server.stop()


def saved(cli, scene):
    (cli.home / "scene.json").write_bytes(capture.encode(scene.survey()))
    return "diagnose", "--from", "scene.json"


def test_a_webhook_gets_the_message_and_the_report_after_a_retry(offline, hook):
    hook.statuses = [503, 200]
    config = ("--config", SAMPLES / "config.toml")
    result = offline(*STUCK, *config, "-o", "json", "--notify", hook.secret_url, expect=3)
    assert len(hook.got) == 2 and list(hook.got[1]) == ["text", "report"]
    assert hook.got[1]["report"] == result.json and result.err == ""
    assert "CRITICAL: " in hook.got[1]["text"] and "https://wiki.example/dba" in hook.got[1]["text"]


def test_nothing_is_sent_when_nothing_is_found(offline, hook):
    offline(*saved(offline, Scene()), "--notify", hook.secret_url, expect=0)
    assert hook.got == []


@pytest.mark.parametrize(("status", "tries"), [(500, 3), (404, 1), (302, 1), (None, None)])
def test_a_broken_webhook_fails_nothing_and_keeps_its_secret(offline, hook, status, tries):
    hook.statuses = [status]
    result = offline(*STUCK, "-v", env={"VOLMEDIC_NOTIFY": hook.secret_url}, expect=3)
    assert "not notified" in result.text and SECRET not in result.text
    assert tries in (None, len(hook.got))


@pytest.mark.parametrize(
    "words",
    [
        (*STUCK, "--notify", f"hooks.example/{SECRET}"),
        (*STUCK, "--notify", f"http://127.0.0.1:port/{SECRET}"),
        ("unused", f"http://127.0.0.1:1/{SECRET}"),
    ],
)
def test_a_slip_does_not_print_the_url(offline, words):
    result = offline(*words)
    assert result.err and SECRET not in result.text


def test_the_url_is_in_no_record_or_suggested_command(offline, hook):
    spec = offline.home / "kops.yaml"
    spec.write_bytes((SAMPLES / "gates" / "kops.spec.yaml").read_bytes())
    change = ("gates", "set", "Odd=true", "--unlisted-gate", "--offline", "--spec", spec)
    for flag in (("--notify", hook.secret_url), (f"--notify={hook.secret_url}",)):
        result = offline(*change, *flag, expect=4)
        assert "To continue" in result.out and SECRET not in result.text
    assert len(hook.got) == 2 and SECRET not in offline.audit_log.read_text() + str(hook.got)
    settings = offline("doctor", "--details", env={"VOLMEDIC_NOTIFY": hook.secret_url}).text
    assert "notify = (a secret)" in settings and SECRET not in settings


def test_the_clusters_text_pings_nobody_and_links_nowhere(offline, hook):
    scene = mounting(
        f"{FAILED}` <!channel> @here <https://evil.example|log in> [x](www.evil.example)"
    )
    offline(*saved(offline, scene), "--notify", hook.secret_url, expect=3)
    text = hook.got[0]["text"]
    assert "&lt;!channel&gt;" in text and text.count("`") == 6
    assert not any(each in text for each in ("<", "@here", "://", "](", "www."))


def samples(result):
    assert result.out.endswith("\n")
    families = list(text_string_to_metric_families(result.out))
    assert {each.type for each in families} == {"gauge"}
    return [each for family in families for each in family.samples]


def test_prometheus_reads_quotes_and_newlines_in_labels(offline):
    odd = 'a"\\\nb'
    scene = Scene()
    scene.cloud.vms[odd] = "i-0000000c"
    scene.add_node(odd)
    found = samples(offline(*saved(offline, scene.hold(odd)), "-o", "prometheus", expect=3))
    (finding,) = [each for each in found if each.name == "volmedic_finding"]
    assert finding.value == 1 and finding.labels == {
        "command": "diagnose",
        "code": "stuck-attachment",
        "cause": "not-detached",
        "severity": "warning",
        "namespace": "db",
        "pvc": "data",
        "node": odd,
    }
    assert {e.name: e.value for e in found}["volmedic_look_complete"] == 1


@pytest.mark.parametrize("words", [["diagnose"], ["unused"], ["diagnose", "--no-such-flag"]])
def test_a_failed_look_is_a_metric(offline, words):
    result = offline(*words, "-o", "prometheus")
    values = {each.name: each.value for each in samples(result)}
    assert result.code and (values["volmedic_unchecked"], values["volmedic_look_complete"]) == (
        1,
        0,
    )
