"""Output reaches the user as it is printed. tests/runtime/agent/test_merged_logs.py has the same for several nodes."""


def check_a_partial_line_shows_while_the_job_waits(skyiac, cluster):
    script = "printf loading; until [ -e ~/seen ]; do sleep 0.1; done; echo ' done'"
    with skyiac.start("exec", cluster, "--", script) as following:
        shown = following.stdout.read(len("loading"))
        skyiac("ssh", cluster, "--", "touch ~/seen")
        assert (shown, following.stdout.read()) == ("loading", " done\n")
    assert following.returncode == 0
