import pytest

from skyiac.client.job_names import name_of


@pytest.mark.parametrize(
    ("run", "name"),
    [
        (["python", "src/train.py", "--lr", "3"], "python train.py"),
        ("torchrun --nproc-per-node 8 train.py", "torchrun train.py"),
        ("python3 -u -m pkg.evaluate --split test", "python3 pkg.evaluate"),
        ("# Comment\nset -e\ncd src && A=1 make test | tee log", "make test"),
        ("echo begin; uv run \\\n  tune.py", "uv tune.py"),
        ("for x in 1 2; do ./step.sh $x; done", "step.sh"),
        ("nvidia-smi -L", "nvidia-smi"),
        ("login 0123456789abcdef0123", "login"),
        ("login hunter2", "login"),
        ("cd data", "cd data"),
        ('"$PROGRAM"', None),
        ("", None),
    ],
)
def test_a_job_is_named_after_what_it_runs(run, name):
    assert name_of(run, secrets=["hunter2"]) == name
