from pathlib import Path

import pytest

from skyiac.errors import SkyiacError
from skyiac.remote.openssh import effective_config
from skyiac.targets.slurm.api import config_file
from tests.support.files import write_files

TEXT = """Host lab other # the login nodes
  HostName login.example.org
host=third
Host * !lab
  Port 22
Host *
 User me
"""


@pytest.mark.parametrize("content", [TEXT.encode(), TEXT.replace("\n", "\r\n").encode("utf-8-sig")])
def test_each_named_host_is_a_cluster_with_the_settings_that_openssh_gives_it(content):
    write_files(Path.home(), {".slurm/config": ""})
    (Path.home() / ".slurm/config").write_bytes(content)

    addresses = config_file.addresses()

    assert list(addresses) == ["lab", "other", "third"]
    settings = effective_config(addresses["lab"])
    assert (settings["hostname"], settings["user"]) == (["login.example.org"], ["me"])


def test_a_file_that_is_no_text_is_refused():
    write_files(Path.home(), {".slurm/config": ""})
    (Path.home() / ".slurm/config").write_bytes(TEXT.encode("utf-16"))

    with pytest.raises(SkyiacError, match="cannot be read"):
        config_file.addresses()
