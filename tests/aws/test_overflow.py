"""What does not fit in `toolbox` is zipped, copied to the bucket and loaded from there."""

import io
import json
import os
import sys
from pathlib import Path

import pytest
from botocore.exceptions import ClientError

from stepwell.errors import ProjectError, Throttled, Unavailable
from stepwell_functions.aws import overflow, toolbox
from stepwell_functions.aws.overflow import MANIFEST, Archive, Loader
from stepwell_infra.aws.bundles import Bundle, Bundles, functions
from stepwell_infra.aws.bundles.archives import Overflow, storage_mb, zip_folder
from stepwell_infra.aws.bundles.sizes import MB, files_in, what_to_move
from tests.aws import stacks
from tests.aws.test_bundles import write

SERVER = Path(".stepwell/servers/abc")


class Bucket:
    def __init__(self, objects):
        self.objects, self.reads = objects, 0

    def get_object(self, Bucket, Key, Range):
        if Key not in self.objects:
            raise ClientError({"Error": {"Code": "AccessDenied"}}, "GetObject")
        self.reads += 1
        first, last = map(int, Range.removeprefix("bytes=").split("-"))
        return {"Body": io.BytesIO(self.objects[Key][first : last + 1])}

    def copy_object(self, Bucket, Key, CopySource):
        self.objects[Key] = CopySource["Key"]

    def call(self, service, operation, Bucket, Prefix=None, Key=None):
        if operation == "delete_object":
            return self.objects.pop(Key)
        return {"Contents": [{"Key": key} for key in self.objects if key.startswith(Prefix)]}


@pytest.fixture
def bundle(tmp_path, monkeypatch):
    """A toolbox that has room for none of its packages, files and servers."""
    monkeypatch.setenv("STEPWELL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(functions, "LIMIT", MB + 5)
    own = write(tmp_path / "own", {"python/heavy/__init__.py": "ANSWER = 42", "python/empty": ""})
    server = write(tmp_path / "server", {"bin/node": "#!/bin/sh\n" * 50})
    (server / "bin/node").chmod(0o755)
    files = dict(files_in(write(tmp_path / "project", {"tools/größe.py": "import heavy"})))
    base = Bundle(write(tmp_path / "code", {"a.py": ""}), ())
    return functions.toolbox_bundle(base, own=[own], files=files, servers={SERVER: server})


@pytest.fixture
def bucket(bundle, tmp_path, monkeypatch):
    found = Bucket({part.archive.key: part.file.read_bytes() for part in bundle.overflow})
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "tmp"))
    monkeypatch.setattr(overflow, "_s3", lambda: found)
    monkeypatch.setattr(overflow, "_CHUNK_BYTES", 100)
    monkeypatch.setattr(sys, "path", [str(bundle.code), *sys.path])
    monkeypatch.setenv("STEPWELL_BUCKET", "files")
    monkeypatch.setenv("STEPWELL_PROJECT", "project")
    return found


@pytest.mark.parametrize(
    ("room", "moved"),
    [(300, ()), (299, ("project",)), (199, ("python",)), (99, ("python", "project"))],
)
def test_the_fewest_bytes_are_moved(room, moved):
    assert what_to_move({"python": 200, "project": 100}, room=room) == moved


def test_loading_resumes_and_shows_nothing_until_it_is_complete(bundle, bucket):
    loader, invocations = Loader(bundle.code / MANIFEST), 1
    while not loader.load(seconds=0):
        invocations += 1
        assert os.environ["STEPWELL_PROJECT"] == "project"
    assert invocations > bucket.reads > len(bundle.overflow)
    project = Path(os.environ["STEPWELL_PROJECT"])
    assert (project / "tools/größe.py").read_text() == "import heavy"
    assert (project / SERVER / "bin/node").read_text() == "#!/bin/sh\n" * 50
    assert os.access(project / SERVER / "bin/node", os.X_OK)
    assert Path(sys.path[1], "heavy/__init__.py").read_text() == "ANSWER = 42"
    assert list(project.parent.parent.iterdir()) == [project.parent]


def test_a_restarted_process_discards_a_draft_and_reuses_a_whole_folder(bundle, bucket):
    killed = Loader(bundle.code / MANIFEST)
    for _ in range(6):
        assert not killed.load(seconds=0)
    assert Loader(bundle.code / MANIFEST).load(seconds=60)
    bucket.objects.clear()
    assert Loader(bundle.code / MANIFEST).load(seconds=60)


@pytest.mark.parametrize(("fault", "reason"), [(b"x", "not the file that"), (None, "not read")])
def test_a_changed_or_missing_archive_is_not_loaded(bundle, bucket, fault, reason):
    key = bundle.overflow[-1].archive.key
    good = bucket.objects.pop(key)
    if fault:
        bucket.objects[key] = good[:-1] + fault
    loader, path = Loader(bundle.code / MANIFEST), list(sys.path)
    with pytest.raises(Unavailable, match=reason):
        loader.load(seconds=60)
    assert sys.path == path
    bucket.objects[key] = good
    assert loader.load(seconds=60)


def test_the_import_check_sees_what_was_moved(bundle):
    assert (bundle.path[1] / "heavy").is_dir()
    assert (bundle.project / "tools").is_dir()
    assert bundle.layers == () and not (bundle.code / "project").exists()


def test_an_archive_does_not_depend_on_when_it_was_made(bundle, tmp_path):
    copy = write(tmp_path / "copy", {"heavy/__init__.py": "ANSWER = 42", "empty": ""})
    os.utime(copy / "empty", (10**9, 10**9))
    assert zip_folder(copy, place="python").archive == bundle.overflow[0].archive


def test_storage_holds_the_folders_and_an_archive_or_synth_fails():
    def part(mb):
        return Overflow(Path(), Path(), Archive("python", "0", size=100 * MB), disk_bytes=mb * MB)

    assert storage_mb([part(300), part(50)]) == 512 + 350 + 100
    with pytest.raises(ProjectError, match="10612 MB of /tmp"):
        storage_mb([part(10_000)])


def test_a_deploy_keeps_the_archives_that_a_rollback_needs(monkeypatch):
    bucket = Bucket({"bundles/1": "kept", "bundles/0": "old", "uploads/a": "a user's"})
    monkeypatch.setenv("STEPWELL_BUCKET", "files")
    monkeypatch.setattr(overflow, "call_now", bucket.call)
    monkeypatch.setattr(overflow, "new_client", lambda *_, **__: bucket)
    first, second = ({f"bundles/{n}": {"Bucket": "assets", "Key": f"{n}.zip"}} for n in (1, 2))
    expected = {"bundles/1": "kept", "bundles/2": "2.zip", "uploads/a": "a user's"}
    overflow.publish(second, previous=first)
    assert bucket.objects == expected
    overflow.publish(first, previous=second)
    assert bucket.objects == expected


def test_a_toolbox_that_is_loading_has_not_run_the_call(monkeypatch):
    replies = [{"is_loading": True}] * 3 + [{"tools": []}, {"load_failure": "No archive."}]
    monkeypatch.setenv("STEPWELL_TOOLBOX", "toolbox")
    monkeypatch.setattr(toolbox, "_invoke", lambda *_: replies.pop(0))
    with pytest.raises(Throttled):
        toolbox.invoke({"action": "call"}, 5)
    assert toolbox.invoke({"action": "list"}, 5) == {"tools": []}
    with pytest.raises(Unavailable, match="No archive"):
        toolbox.invoke({"action": "call"}, 5)


@pytest.mark.interop
def test_the_stack_gives_the_toolbox_its_archives_and_no_other_file(bundle):
    made = Bundles({**stacks.bundles().functions, "toolbox": bundle})
    settings = f"aws: {{toolbox_in_vpc: true, snapstart: true, kms_key: '{stacks.KEY}'}}"
    stack = stacks.synthesize(stacks.project(settings), made)
    function = stack.function("toolbox")
    assert function["EphemeralStorage"] == {"Size": 513} and "SnapStart" not in function
    statements = stack.statements("toolbox")
    [read] = [it for it in statements if "s3:" in str(it["Action"])]
    assert read["Action"] == "s3:GetObject" and read["Resource"]["Fn::Join"][1][1] == "/bundles/*"
    assert any("s3." in json.dumps(it.get("Condition")) for it in statements), "It can decrypt."
    [schema] = [it for it in stack.all("StepwellMigration") if it["Phase"] == "schema"]
    assert schema["Archives"].keys() == {part.archive.key for part in bundle.overflow}
    for source in schema["Archives"].values():
        assert source["Key"] in json.dumps(stack.statements("migrate"))
    assert stack.one("EC2::VPCEndpoint")["VpcEndpointType"] == "Gateway"
