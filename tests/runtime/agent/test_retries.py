import pytest

from skyiac import JobSpec, SkyiacError


def refusal(action, *arguments, **options):
    with pytest.raises(SkyiacError) as raised:
        action(*arguments, **options)
    return raised.value.code


def test_a_retry_has_the_files_variables_secrets_and_rank_of_its_job(start):
    cluster = start()
    client, fixed = cluster.client, cluster.file()
    cluster.send({"model": "old"})
    script = f'echo "$(cat model) $A $E $S $SKYPILOT_JOB_RANK/$SKYPILOT_NUM_JOBS"; [[ $A = x || -e {fixed} ]]'
    spec = JobSpec(script, envs={"E": "env"}, secrets={"S": "secret"}, priority=7)
    client.wait(client.submit_many([spec], grid={"A": ["x", "y"]}))
    for number in range(5):
        cluster.send({"model": f"new {number}"})
        cluster.run()
    fixed.touch()
    cluster.kill("agent")

    assert client.retry([2], key="once") == client.retry([2], key="once") == [8]

    retry = cluster.ended(8)
    assert cluster.log(8) == "old y env secret 1/2\n"
    assert (retry.retry_of, retry.sweep, retry.priority) == (2, client.job(2).sweep, 7)
    assert (client.job(2).retried_by, client.sweep(1).counts) == (8, {"SUCCEEDED": 2})
    assert cluster.output("cat model") == "new 4"


def test_a_secret_is_kept_only_for_a_job_that_did_not_succeed_and_only_for_a_week(start):
    cluster = start(own_clock=True)
    client = cluster.client
    good, bad = (cluster.run(f"echo $S; exit {code}", secrets={"S": "first"}).id for code in (0, 1))

    assert refusal(client.retry, [good]) == "unset-secret"
    assert cluster.log(client.wait(client.retry([good], secrets={"S": "second"}))[0].id) == "second\n"
    (added,) = client.wait(client.retry([cluster.run().id], secrets={"S": "added"}))
    assert refusal(client.retry, [added.id]) == "unset-secret"
    cluster.jump_clock(8 * 86400)
    assert refusal(client.retry, [bad]) == "unset-secret"
    cluster.kill("agent", "supervisor")
    assert cluster.query("SELECT * FROM secrets") == []


def test_files_that_are_gone_are_never_replaced_by_others(start):
    cluster = start()
    for number in range(5):
        cluster.run(version=cluster.send({"model": str(number)}).version)
    assert refusal(cluster.client.retry, [1]) == "files-gone"


def test_the_same_work_never_runs_twice_at_once(cluster):
    client, gate = cluster.client, cluster.gate()
    first = cluster.submit(gate.wait)
    assert refusal(client.retry, [first]) == "job-unfinished"
    client.wait(client.cancel([first]))
    (second,) = client.retry([first])
    assert refusal(client.retry, [first]) == "job-unfinished"
    gate.open()
    cluster.ended(second)
    (third,) = client.retry([first, second])
    assert cluster.ended(third).retry_of == second


def test_what_depended_on_a_failure_depends_on_its_retry(cluster):
    client, fixed, gate = cluster.client, cluster.file(), cluster.gate()
    prepare, train = client.submit_many([JobSpec(f"test -e {fixed} && {gate.wait}"), JobSpec("true")], chain=True)
    collect = cluster.submit(after=[train])
    cluster.ended(collect)
    fixed.touch()

    new_prepare, new_train = client.retry([train, prepare])
    (new_collect,) = client.retry([collect])
    late = cluster.submit(after=[prepare])

    later = [new_train, new_collect, late]
    assert [(job.status, *job.after) for job in client.jobs(later)] == [
        ("PENDING", awaited) for awaited in (new_prepare, new_train, new_prepare)
    ]
    gate.open()
    assert {job.status for job in client.wait(later)} == {"SUCCEEDED"}


def test_the_dependents_of_a_failure_are_those_that_only_it_keeps_from_running(cluster):
    client, gate = cluster.client, cluster.gate()
    failed, other = cluster.submit(f"{gate.wait}; false"), cluster.run("false").id
    direct, indirect = client.submit_many([JobSpec(after=[failed]), JobSpec()], chain=True)
    needs_both, colleagues = cluster.submit(after=[failed, other]), cluster.submit(after=[failed], user="ada")
    cluster.submit(after=[other], after_any=[failed])
    client.cancel([cluster.submit(after=[failed])])
    client.wait(client.submit_many([JobSpec()], supersedes=[cluster.submit(after=[failed])], cancel_running=True))
    gate.open()
    client.wait()
    (again,) = client.wait(client.retry([failed]))

    assert client.cancelled_dependents([again.id]) == [direct, indirect]
    assert client.cancelled_dependents([failed], all_users=True) == [direct, indirect, colleagues]
    assert needs_both in client.cancelled_dependents([failed, other])
    client.retry([direct, indirect])
    assert not {direct, indirect}.intersection(client.cancelled_dependents([failed]))
