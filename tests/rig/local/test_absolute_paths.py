from pathlib import Path

from tests.support.cli import local_task


def test_an_absolute_mount_is_seen_by_jobs_and_never_made_on_the_machine(skyiac):
    skyiac.write("dataset/rows.csv", "1,2\n")
    skyiac.write("app.conf", "on\n")
    mounts = {"/skyiac-test/data": "dataset", "/etc/skyiac-test.conf": "app.conf"}
    run = "cat /skyiac-test/data/rows.csv /etc/skyiac-test.conf; echo 3,4 > /skyiac-test/data/more.csv"

    assert skyiac("up", skyiac.write("t.yaml", local_task("c", file_mounts=mounts, run=run)), "-y").out == "1,2\non\n"

    assert skyiac("exec", "c", "--", "cat", "/skyiac-test/data/more.csv").out == "3,4\n"
    assert not [path for path in ("/skyiac-test", "/etc/skyiac-test.conf") if Path(path).exists()]
