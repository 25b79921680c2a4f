"""`exec -it` gives a job a terminal."""

from tests.support.terminals import Window


def check_a_shell_has_a_terminal_with_job_control(skyiac, cluster):
    with Window.of(skyiac, "exec", cluster, "-it") as window:
        window.type("echo $TERM $(stty size); sh -c 'echo awake $((1 + 1)); exec sleep 1000'\r")
        window.expect("xterm 30 100\nawake 2")
        window.type("\x03")
        window.expect(r"\^C[\s\S]*[$#] $")
        window.resize(40, 120)
        window.type("echo status $?; until [[ $(stty size) == '40 120' ]]; do sleep 0.05; done; exit 7\r")
        assert window.exit_code() == 100
    assert "status 130\n" in window.text
    assert "exited with code 7" in window.text
