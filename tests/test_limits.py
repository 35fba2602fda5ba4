import pytest

from dpfm._support.limits import memory_limit

V2 = "30 24 0:26 {root} {folder} rw,nosuid shared:4 - cgroup2 cgroup2 rw"
V1 = "40 36 0:36 {root} {folder} rw,relatime - cgroup cgroup rw,memory"
V1_FILE = "memory.limit_in_bytes"


@pytest.mark.parametrize(
    ("groups", "mount", "root", "limits"),
    [
        ("0::/slurm/job/step", V2, "/", {"slurm/job/step": "max", "slurm/job": 700, "slurm": 900}),
        ("0::/user/a:b.scope", V2, "/", {"user/a:b.scope": 700, "user": 900, "user/other": 5}),
        ("0::/", V2, "/", {"": 700}),
        ("5:cpu:/other\n4:memory:/job\n0::/", V1, "/", {"job": 700, "other": 5, "": 2**63 - 4096}),
        ("4:blkio,memory:/docker/1f/inner", V1, "/docker/1f", {"inner": 700, "": 900}),
        ("4:memory:/elsewhere", V1, "/docker/1f", {"": 700}),
    ],
)
def test_the_least_limit_above_the_process_counts(tmp_path, groups, mount, root, limits):
    folder = tmp_path / "mounted"
    for group, limit in limits.items():
        (folder / group).mkdir(parents=True, exist_ok=True)
        (folder / group / (V1_FILE if mount == V1 else "memory.max")).write_text(f"{limit}\n")
    (tmp_path / "cgroup").write_text(f"{groups}\n")
    mounts = ["22 1 8:1 / / rw - ext4 /dev/sda1 rw", mount.format(root=root, folder=folder)]
    (tmp_path / "mountinfo").write_text("\n".join(mounts))
    assert memory_limit(tmp_path) == 700


def test_without_cgroups_the_machine_is_the_limit(tmp_path):
    assert memory_limit(tmp_path) >= memory_limit() > 2**27
