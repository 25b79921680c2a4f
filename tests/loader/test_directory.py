from skyiac.loader.directory import list_files


def test_a_directory_is_its_yaml_files_at_any_depth(write):
    for name in ("b.yaml", "a/c.YML", ".hidden.yaml", ".github/ci.yaml", "notes.md", "env/pyvenv.cfg", "env/x.yaml"):
        write(f"infra/{name}", "")
    assert list_files("infra") == ["infra/a/c.YML", "infra/b.yaml"]
    assert list_files(".") == ["infra/a/c.YML", "infra/b.yaml"]


def test_patterns_start_from_the_project_file(write):
    write(".skyiac.yaml", "include: [/tasks/]\nexclude: [drafts/, '*.local.yaml', /tasks/old.yaml]")
    for name in (
        "other.yaml",
        "tasks/a.yaml",
        "tasks/old.yaml",
        "tasks/b.local.yaml",
        "tasks/drafts/c.yaml",
        "tasks/x.py",
    ):
        write(name, "")
    assert list_files(".") == list_files("tasks") == ["tasks/a.yaml"]
