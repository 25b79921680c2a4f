"""The ways of writing a command, and the variables that it gets."""

IS_GENERIC = True


def check_a_command_as_a_shell_user_writes_it(skyiac, cluster):
    assert skyiac("exec", cluster, "--", "FOO=a b", "printenv", "FOO").out == "a b\n"
    printed = skyiac("exec", cluster, "python3", "-c", "import sys; print(sys.argv[1:])", "--lr", "3", "--debug")
    assert printed.out == "['--lr', '3', '--debug']\n"


def check_a_variable_is_honoured_or_gets_a_warning(skyiac, cluster):
    given = ("SKYPILOT_JOB_RANK=3", "CUDA_VISIBLE_DEVICES=3", "SKYPILOT_TASK_ID=mine", "OUT=$HOME/out")
    script = 'echo "$SKYPILOT_JOB_RANK $CUDA_VISIBLE_DEVICES $SKYPILOT_TASK_ID $OUT"'
    result = skyiac("exec", cluster, *(f"--env={each}" for each in given), "--", script)
    assert result.out == "0 3 mine $HOME/out\n"
    assert (result.err.count("warning[reserved-env]"), result.err.count("warning[env-not-expanded]")) == (1, 1)


def check_a_credential_reaches_the_job_and_not_the_queue(skyiac, cluster):
    script = 'API_KEY=c4nary; echo "${#API_KEY} ${#DB}"'
    assert skyiac("exec", cluster, "--env", "DB=redis://:c4nary@db", "--", script).out == "6 18\n"
    assert "c4nary" not in skyiac("queue", cluster, "--verbose").text
