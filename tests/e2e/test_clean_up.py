"""The weekly clean-up: see the waste, delete it in one review, and let the snapshots expire."""

import csv
import io
import json
import shlex
from collections import Counter

from runbooks.sandbox.api import wait_until
from runbooks.sandbox.incidents import outages, volumes
from tests.e2e.test_guide import DOWN, opened
from tests.harness import EVERYTHING

SNAPSHOTS = ("--allow", "delete-snapshot")


def released(world, name):
    volume = world.add_volume(name, persistentVolumeReclaimPolicy="Retain")
    world.await_bound()
    world.api.delete("persistentvolumeclaims", f"db/{name}")
    phase = lambda: world.api.get("persistentvolumes", volume.pv)["status"]["phase"]  # noqa: E731
    wait_until(lambda: phase() == "Released", "the PV is Released")
    return volume


def unused(cli, *words):
    return cli("unused", "-o", "json", *words, expect=0).json["unused"]


def test_the_waste_is_listed_and_the_chosen_goes_after_one_review(world, cli, no_changes):
    staged = outages.backlog(world)
    duplicates, orphans = staged.unused_disks[:24], staged.unused_disks[24:]
    scaled_down = [world.add_volume(f"data-idle-{number}").disk for number in range(3)]
    left = [released(world, f"left-{number}") for number in range(6)]
    with no_changes():
        # By default, a PV that was released a moment ago is kept.
        listed = {each["id"]: each for each in unused(cli, "--min-age", "0s")}
    kinds = dict.fromkeys(duplicates, "duplicate") | dict.fromkeys(orphans, "orphan")
    kinds |= {each.disk: "released" for each in left}
    assert {name: each["kind"] for name, each in listed.items()} == kinds
    assert listed[orphans[3]]["pvc"] == "ci/cache-runner-3"
    assert listed[left[0].disk]["pvc"] == "db/left-0"
    assert all(e["size_gib"] == 100 and e["type"] and e["created"] for e in listed.values())
    assert all(5 < each["monthly_cost"] < 25 for each in listed.values())
    assert "60 items, 6,000 GiB" in cli("unused", expect=0).text

    forget, delete = listed[left[0].disk]["next"].split(" && ")
    assert shlex.split(forget)[-3:] == ["delete", "pv", left[0].pv]
    world.api.delete("persistentvolumes", left[0].pv)
    wait_until(lambda: not world.api.get("persistentvolumes", left[0].pv), "the PV is gone")
    chosen = [*duplicates[:4], *orphans[:4], shlex.split(delete)[2]]
    cli("fix", *chosen, "--save-plan", "plan.json", expect=3)
    before = set(world.cloud.disks())
    cli("apply", "plan.json", "--yes", "--allow", "delete-volume,delete-orphan", expect=0)
    assert before - set(world.cloud.disks()) == set(chosen)
    assert set(scaled_down) <= set(world.cloud.disks())
    assert Counter(each["kind"] for each in unused(cli))["snapshot"] == 9


def test_each_row_says_who_pays_and_idle_claims_are_listed_on_request(world, cli):
    orphan = volumes.orphan(world).unused_disk
    world.cloud.add_tags(orphan, {"cost-center": "4711", "team": "payments", "backup": "daily"})
    idle = world.add_volume("scaled-down")
    world.await_bound()

    (row,) = csv.DictReader(io.StringIO(cli("unused", "-o", "csv", expect=0).out))
    assert list(row)[-5:] == ["kept", "cluster", "account", "region", "owner_tags"]
    assert (row["cluster"], row["account"]) == ("sandbox", world.cloud.account)
    assert world.cloud.zones[0].startswith(row["region"]) and row["region"]
    assert row["owner_tags"] == "cost-center=4711; team=payments"
    assert float(row["monthly_cost"]) > 15  # Its 100 GiB alone cost about 8 dollars.

    (item,) = (each for each in unused(cli, "--idle-claims") if each["kind"] == "idle-claim")
    assert (item["id"], item["pvc"], item["next"]) == (idle.disk, "db/scaled-down", None)


def test_no_cell_becomes_a_formula_and_an_unknown_type_has_no_cost(aws, cli):
    volumes.orphan(aws)
    disk = aws.cloud.add_disk(aws.cloud.tags_for("pvc-gone", '=HYPERLINK("x");@A1/b,\n|c'))
    aws.cloud.volume(disk).volume_type = "gp9"
    rows = {r["id"]: r for r in csv.DictReader(io.StringIO(cli("unused", "-o", "csv").out))}
    assert rows[disk]["pvc"] == '\'=HYPERLINK("x");@A1/b,\\n|c' and len(rows) == 2
    assert [e["monthly_cost"] for e in unused(cli) if e["id"] == disk] == [None]
    assert "\\=HYPERLINK" in cli("unused", "-o", "markdown", expect=0).out
    assert "no output format" in cli("diagnose", "-o", "csv", expect=2).err


def test_a_snapshot_goes_by_its_id_or_by_a_saved_plan_and_ends_its_undo(world, cli):
    spares = outages.backlog(world, duplicates=2, orphans=0).unused_disks
    run = cli.fix(*EVERYTHING, expect=0).json["run"]
    assert cli.fix(*SNAPSHOTS, expect=0).findings == []
    (snapshot,) = world.cloud.snapshots_of(spares[0])
    screen = cli.terminal("fix", snapshot)
    name = snapshot.rpartition("/")[2]
    assert "never be restored" in " ".join(screen.await_question(f"Type {name}"))
    screen.press(f"{name}\r")
    assert screen.exit() == 0 and not world.cloud.snapshots_of(spares[0])
    assert world.cloud.snapshots_of(spares[1])

    cli("fix", "--keep-snapshots", "0s", "--save-plan", "plan.json", expect=3)
    assert len(json.loads((cli.home / "plan.json").read_text())["findings"]) == 1
    assert "--allow delete-snapshot" in cli("apply", "plan.json", "--yes", expect=4).text
    for _ in range(2):
        cli("apply", "plan.json", "--yes", *SNAPSHOTS, expect=0)
    assert not world.cloud.snapshots_of(spares[1])
    assert "cannot be used" in cli("undo", run, "--yes", "--details", expect=3).text


def test_the_guided_clean_up_deletes_only_what_is_ticked(aws, cli):
    spares = outages.backlog(aws, duplicates=0, orphans=3).unused_disks
    screen = opened(cli)
    screen.answer("want to do?", f"{DOWN}{DOWN}\r")
    screen.answer("want to delete?", "\r")
    screen.answer("want to do?", f"{DOWN}{DOWN}\r")
    screen.answer("want to delete?", f" {DOWN}{DOWN} \r")
    screen.answer("Reason", "\r")
    screen.answer("Type 2 to delete", "2\r")
    screen.answer("Press Enter", "\x03")
    screen.exit()
    assert set(spares) & set(aws.cloud.disks()) == {spares[1]}


def test_the_same_ids_are_worked_off_in_batches_around_a_hands_off_disk(aws, cli):
    spares = outages.backlog(aws, duplicates=0, orphans=3).unused_disks
    aws.cloud.add_tags(spares[0], {"volmedic-hands-off": ""})
    for left in (2, 1):
        cli.fix(*spares, "--batch", "1", "--allow", "delete-orphan", expect=0)
        assert len(set(spares) & set(aws.cloud.disks())) == left
    assert spares[0] in aws.cloud.disks()
