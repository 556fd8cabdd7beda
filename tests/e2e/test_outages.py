"""Outages on an 80x24 terminal: one screen, and few questions."""

import re
import shlex

from runbooks.sandbox.incidents import outages
from tests.harness import NOW


def one_screen(cli):
    """Returns its text, and the words of the command that it ends in."""
    screen = cli.terminal("diagnose", *NOW)
    assert screen.exit() == 3
    assert len(screen.lines) <= 22, "\n".join(screen.lines)
    assert "csi-" not in screen.text
    last = "".join(line.ljust(80) for line in screen.lines).rsplit("Next: volmedic ", 1)[1]
    return screen.text, shlex.split(last)


def questions(screen):
    return [line for line in screen.lines if line.startswith("? ")]


def test_a_lost_spot_node_is_one_incident_and_one_question(aws, cli):
    staged = outages.spot_node(aws)
    text, next_words = one_screen(cli)
    assert "(VM gone)" in text and "25 pods" in text
    report = cli.diagnose(expect=3).json
    (incident,) = report["incidents"]
    assert (incident["node"], incident["findings"]) == (staged.nodes[0], list(range(25)))
    page = cli("diagnose", *NOW, "-o", "markdown", expect=3).out
    assert page.count("<details>") == 1 and page.count("## stale-attachment") == 25
    assert cli("diagnose", *NOW, "--details", expect=3).out.count("delete volumeattachment") == 25
    assert f"volmedic fix node {staged.nodes[0]}" in cli("fix", *NOW, "--yes", expect=4).err
    screen = cli.terminal(*next_words)
    screen.confirm()
    assert screen.exit() == 0 and len(questions(screen)) == 1
    assert "25 of 25" in screen.text and "csi-" not in screen.text
    assert "Undo:" not in screen.text and "Run: " in screen.text


def test_five_stopped_nodes_take_one_question(world, cli):
    staged = outages.zone_outage(world)
    text, next_words = one_screen(cli)
    assert re.search(r"5 nodes in .* 15 pods", text)
    assert next_words[:3] == ["fix", "zone", world.cloud.zones[0]]
    refused = cli(*next_words, expect=4)
    assert refused.out.count("--yes --allow evict") == 1 and len(refused.out.splitlines()) < 40
    screen = cli.terminal(*next_words)
    asked = " ".join(screen.await_question("Type "))
    for part in ("CRITICAL", "Evidence", "Force-delete 15 pods", "Risk:"):
        assert part in asked
    screen.answer("Type ", f"{world.cloud.zones[0]}\r")
    assert screen.exit() == 0 and len(questions(screen)) == 1
    assert screen.text.count("Force-delete 15 pods") == 1
    assert "Force-deleted 15 pods" in screen.text and "skipped" not in screen.text
    for pod, node in staged.expected_node_by_pod.items():
        world.await_running(pod, node)


def test_a_vm_that_must_be_stopped_needs_its_own_name(aws, cli, cloud_writes):
    staged = outages.zone_outage(aws, nodes=4, volumes=4)
    running = staged.nodes[2:]
    for node in running:
        aws.cloud.set_running(aws.vm(node), True)
    screen = cli.terminal("fix", "node", *staged.nodes, *NOW)
    words = []
    for _ in range(3):
        asked = screen.await_question("Type ")
        words.append(re.findall(r"\? Type (\S+)", " ".join(asked))[-1])
        screen.answer("Type ", f"{words[-1]}\r" if words[-1] == aws.cloud.zones[0] else "skip\r")
    assert screen.exit() == 4
    assert set(words) == {aws.cloud.zones[0], *(node.split(".")[0] for node in running)}
    assert "StopInstances" not in [call.name for call in cloud_writes()]
    assert "2 of 4" in screen.text


def test_a_refused_volume_is_shown_before_the_question_and_not_in_the_plan(aws, cli):
    outages.zone_outage(aws, nodes=3, volumes=3)
    screen = cli.terminal("fix", *NOW, "--hands-off", "mq")
    asked = screen.await_question("Type ")
    (refusal,) = (row for row in asked if row.startswith("REFUSED"))
    steps = " ".join(row for row in asked if re.match(r" +\d+\. ", row))
    assert "mq/data-kafka-0" in refusal and "Rule 14" in " ".join(asked)
    assert "Force-delete 2 pods" in steps and "mq/" not in steps
    screen.answer("Type ", "\r")
    assert screen.exit() == 4


def test_enter_declines_every_later_question_and_prints_no_commands(aws, cli, no_changes):
    staged = outages.zone_outage(aws, nodes=3, volumes=3)
    for node in staged.nodes:
        aws.cloud.set_running(aws.vm(node), True)
    fix = ("fix", "node", *staged.nodes, *NOW)
    with no_changes(but=["leases"]):
        screen = cli.terminal(*fix)
        screen.answer("Type ", "skip\r")
        screen.answer("Type ", "\r")
        assert screen.exit() == 4 and len(questions(screen)) == 2
        assert "Nothing was changed" in screen.text and "stop-instances" not in screen.text
        screen = cli.terminal(*fix, "--allow", "evict,stop-instance", "--details")
        screen.answer("Type ip-", "n\r")
        screen.answer("Type ip-", "\r")
        assert screen.exit() == 4 and len(questions(screen)) == 2
    assert "stop-instances" in screen.text.split("NOT RESOLVED", 1)[1]


def test_one_incident_note_covers_a_refused_run_and_the_repair(aws, cli):
    staged = outages.dead_node(aws, volumes=3)
    refused = cli.fix(*staged.target, "--reason", "first try", expect=4).json["run"]
    still_open = cli("audit", "show", refused, expect=0).text.split("Still open")[1]
    assert "db/data-postgres-0" in still_open.split(refused)[0]
    cli.fix(*staged.target, "--allow", "stop-instance,evict", "--reason", "INC 7", expect=0)

    listed = cli("audit", "list", expect=0).text
    for part in ("Refused", "first try", "resolved 3 of 3", "INC 7", cli.records()[0]["actor"]):
        assert part in listed
    runs = cli("audit", "show", "last", refused, "-o", "json", expect=0).json["runs"]
    assert [each["exit"] for each in runs] == [4, 0]

    note = cli("audit", "show", refused, "last", "-o", "markdown", expect=0).out
    summary = note.split("## Summary")[1].split("## Findings")[0]
    what_broke, how_long, done, still_open = re.split(r"\*\*[\w ]+:\*\*", summary)[1:]
    assert "ip-10-0-1-11" in what_broke and re.search(r"\d+m.* 3 pods", how_long)
    assert "Stopped VM" in done and "Force-deleted 3 pods" in done
    assert "still stopped" in still_open and "data-postgres-0" not in still_open
    # A pod that was still starting when the run ended is listed under a heading of its own.
    headings = re.findall(r"### stuck-attachment(?:: (\d) findings)? \((.+)\)", note)
    assert sum(int(findings or 1) for findings, _ in headings) == 3
    assert "not resolved" not in [state for _, state in headings]


def test_refusals_for_one_dead_node_are_one_command(aws, cli):
    staged = outages.dead_node(aws, volumes=3)
    consent = ("--yes", "--allow", "stop-instance,evict")
    assert "--dry-run" in cli("fix", *NOW, "--dry-run", expect=4).out.split("To continue, run:")[1]
    refused = cli("fix", *NOW, *consent, "--reason", "INC-1", expect=4)
    (command,) = refused.out.split("To continue, run:\n")[1].splitlines()
    assert shlex.split(command)[:4] == ["volmedic", "fix", "node", staged.nodes[0]]
    assert "failed" not in cli(*shlex.split(command)[1:], expect=0).err
    assert [e["reason"] for e in cli.records() if e["event"] == "run-started"][-1] == "INC-1"


def test_eight_azure_disks_fit_one_screen(azure, cli):
    outages.stuck_disks(azure)
    text, next_words = one_screen(cli)
    assert "8 volumes on aks-" in text and "8 pods are waiting" in text
    screen = cli.terminal(*next_words)
    screen.confirm()
    assert screen.exit() == 0 and len(questions(screen)) == 1


def test_a_backlog_fits_one_screen_and_its_duplicates_take_one_question(world, cli):
    staged = outages.backlog(world)
    text, next_words = one_screen(cli)
    assert "24 duplicate disks" in text and "30 orphaned disks" in text
    screen = cli.terminal(*next_words)
    screen.answer("Type 24 to delete these 24 disks", "54\r")
    screen.answer("Type 24", "24\r")
    assert screen.exit() == 0 and len(questions(screen)) == 2
    left = set(world.cloud.disks())
    assert left.isdisjoint(staged.unused_disks[:24]) and left >= set(staged.unused_disks[24:])
