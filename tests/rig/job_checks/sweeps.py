"""Sweeps, dependencies and retries."""


def check_a_sweep_and_its_dependent_outlive_the_agent_and_its_failure_is_retried(skyiac, cluster):
    agent = skyiac.clusters()[cluster]["agent_pid"]
    script = f"""until [ -e ~/queued ]; do sleep 0.1; done
        if [ $LR = 1e-2 ] && mkdir ~/failed-once; then kill -9 {agent} && exit 3; exit 4; fi
        echo $SKYPILOT_JOB_RANK=$LR >> ~/swept"""
    flags = ("-d", "--cpus", 0, "--grid", "LR=0.10,1e-2,007", "--max-parallel", 1, "--format", "json")
    first, second, third = skyiac("exec", cluster, *flags, "--", script).json["jobs"]
    skyiac("exec", cluster, "-d", "--after-any", f"{first}-{third}", "--", "echo collected >> ~/swept")
    skyiac("exec", cluster, "--cpus", 0, "--", "touch ~/queued")

    skyiac("wait", cluster, third + 1)
    skyiac("retry", cluster, "--failed", "--sweep", first)

    jobs = skyiac.json("queue", cluster, "--sweep", first)
    assert [(job["exit_code"], job["sweep"]["rank"]) for job in jobs] == [(0, 0), (3, 1), (0, 2), (0, 1)]
    assert skyiac("exec", cluster, "--after", second, "--", "cat ~/swept").out == "0=0.10\n2=007\ncollected\n1=1e-2\n"
