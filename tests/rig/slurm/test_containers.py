"""Images, with the real Apptainer. pyxis and enroot have no package, so stand-ins run the same image in bubblewrap."""

import pytest

from tests.rig.hosts import registry
from tests.rig.hosts.lab import CACHE, REGISTRY_PORT
from tests.rig.slurm.tasks import CLUSTER, FILE, SECRET, await_output, write_task
from tests.support.files import write_files

pytestmark = pytest.mark.full

_REGISTRY = "10.203.0.1"
_IMAGE = f"{_REGISTRY}:{REGISTRY_PORT}/lab/debian:1"
_WITH_APPTAINER = f"""
export PATH=$PATH:/opt/apptainer/bin APPTAINER_NOHTTPS=1
export APPTAINER_DOCKER_USERNAME={registry.LOGIN["USERNAME"]} APPTAINER_DOCKER_PASSWORD={registry.LOGIN["PASSWORD"]}
"""
_SRUN = f"""#!/bin/bash
case "$*" in
  --help) echo "      --container-image=[USER@][REGISTRY#]IMAGE[:TAG]|PATH" ;;
  *"--container-image={_IMAGE.replace("/", "#", 1)} --container-save=/"*" true")
    save=${{*: -2:1}}
    ln ~/image.tar "${{save#*=}}" ;;
  *) exec /usr/bin/srun "$@" ;;
esac
"""
_ENROOT = """#!/bin/bash -e
if [[ "$1 $2" == "create --name" ]]; then
  mkdir "$ENROOT_DATA_PATH/$3"
  exec tar -xf "$4" -C "$ENROOT_DATA_PATH/$3"
fi
[[ "$1 $2" == "start --rc" ]]
rc=$3 mounts=()
shift 3
while [[ $1 == --mount ]]; do
  IFS=: read -r source path _ options <<<"$2"
  [[ $options == *,ro ]] && mounts+=(--ro-bind "$source" "$path") || mounts+=(--bind "$source" "$path")
  shift 2
done
exec bwrap --bind "$ENROOT_DATA_PATH/$1" / --dev /dev "${mounts[@]}" --remount-ro / --clearenv \\
  --setenv PATH /usr/bin:/bin --setenv FROM_IMAGE yes sh "$rc" "${@:2}"
"""
_RUN = """
[ -e /usr/bin/sbatch ] || echo "in the image: $FROM_IMAGE $CUDA_VISIBLE_DEVICES $TEXT ${#TOKEN}"
cat ~/set-up /data/train.txt
touch /data/new /usr/new 2>&1 | grep -c Read-only
trap 'echo saved; exit' TERM
tail -f /dev/null & wait
"""


@pytest.fixture(params=["apptainer", "pyxis"])
def runtime(request, site):
    profile = site.home() / ".bash_profile"
    if request.param == "apptainer":
        profile.write_text(_WITH_APPTAINER)
    else:
        write_files(site.home(), {"tools/srun": _SRUN, "tools/enroot": _ENROOT})
        (site.home() / "image.tar").write_bytes((CACHE / "image.tar").read_bytes())
        site.run("cd /home/alice; chmod +x tools/*; chown alice image.tar")
        profile.write_text("export PATH=~/tools:$PATH\n")
    with registry.running_registry(_REGISTRY) as served:
        served.update(registry.image("lab/debian:1"))
        yield
    profile.unlink()


def test_scripts_run_in_the_image_with_their_variables_mounts_and_grace_period(skyiac, site, runtime):
    site.run("mkdir -p data; echo tokens > data/train.txt", user="alice")
    keys = {"envs": {"TEXT": "a 'b' $(c)"}, "secrets": {"TOKEN": None}, "setup": "echo ready > ~/set-up", "run": _RUN}
    volumes = {"/data": {"host_path": "/home/alice/data"}}
    write_task(skyiac, resources={"image_id": f"docker:{_IMAGE}"}, volumes=volumes, **keys)

    skyiac("up", FILE, "-y", "-d", *SECRET)
    await_output(site, "tokens\n")
    assert skyiac("ssh", CLUSTER, "--", "echo $FROM_IMAGE").out == "yes\n"
    skyiac("cancel", CLUSTER, 1)

    said = skyiac("logs", CLUSTER, 1, code=None).out
    assert "in the image: yes 0 a 'b' $(c) 8\nready\ntokens\n2\n" in said
    assert "saved\n" in said


def test_an_image_is_refused_where_nothing_can_run_it(skyiac, site):
    write_task(skyiac, resources={"image_id": f"docker:{_IMAGE}"}, run="true")

    assert "it has no pyxis, and no Apptainer on your PATH" in skyiac("up", FILE, "-y", code=None).err
