"""Scripts get the shell that they would under SkyPilot."""

# In a home of its own, so that the node's is left as it was.
_SOURCES_BASHRC = """HOME=$(mktemp -d)
printf '%s\\n' 'case $- in' '*i*) ;;' '*) return;;' esac 'export ADDED=yes' "alias greet='echo hello'" >~/.bashrc
source ~/.bashrc
greet $ADDED
rm -r "$HOME"
"""


def check_a_script_can_source_a_stock_bashrc(skyiac, cluster):
    assert skyiac("exec", cluster, "--", _SOURCES_BASHRC).out.endswith("hello yes\n")
