"""Two machines, as two network namespaces that share an S3 server and no files."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from contextlib import ExitStack

import pytest
from pictures import write_photos

import synth

pytestmark = pytest.mark.skipif(
    not shutil.which("ip") or os.geteuid() != 0, reason="Network namespaces need root and iproute2."
)
ADDRESSES = ("192.168.77.1", "192.168.77.2")
MAKE_BUCKET = """
import socket, sys, time, fsspec
while socket.socket().connect_ex((sys.argv[1], 9000)):
    time.sleep(0.1)
fsspec.filesystem("s3").mkdir("shared")
"""


@pytest.fixture
def machines(tmp_path):
    """For each machine, a function that starts a Python module there."""
    names = [f"synth-{uuid.uuid4().hex[:8]}" for _ in ADDRESSES]

    def ip(command):
        subprocess.run(["ip", *command.split()], check=True)

    def starter(name):
        (home := tmp_path / name).mkdir()
        settings = {"SYNTH_CACHE": str(home / "cache"), "GLOO_SOCKET_IFNAME": "wire", "OMP_NUM_THREADS": "1"}
        settings |= {"AWS_ENDPOINT_URL": f"http://{ADDRESSES[0]}:9000", "AWS_DEFAULT_REGION": "us-east-1"}
        settings |= {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "CUDA_VISIBLE_DEVICES": ""}

        def start(*arguments):
            command = ["ip", "netns", "exec", name, sys.executable, *map(str, arguments)]
            with (home / "log").open("a") as log:
                process = subprocess.Popen(
                    command, cwd=home, env=os.environ | settings, stdout=subprocess.PIPE, stderr=log
                )
            stack.callback(process.kill)
            return process

        return start

    with ExitStack() as stack:
        for name in names:
            ip(f"netns add {name}")
            stack.callback(ip, f"netns delete {name}")
        ip(f"link add wire netns {names[0]} type veth peer name wire netns {names[1]}")
        for name, address in zip(names, ADDRESSES, strict=True):
            for command in (f"address add {address}/24 dev wire", "link set wire up", "link set lo up"):
                ip(f"-netns {name} {command}")
        yield [*map(starter, names)]


def test_two_machines_make_in_a_store_what_one_process_makes_on_a_disk(machines, tmp_path):
    def printed(process):
        output = process.communicate(timeout=300)[0]
        assert process.returncode == 0, [log.read_text()[-2000:] for log in tmp_path.glob("*/log")]
        return output

    first, _ = machines
    photos = write_photos(tmp_path / "photos", each=5)
    first("-m", "moto.server", "--host", ADDRESSES[0], "--port", 9000)
    printed(first("-c", MAKE_BUCKET, ADDRESSES[0]))
    printed(first("-m", "synth", "ingest", photos, "--out", "s3://shared/photos"))
    launch = "-m accelerate.commands.launch --multi_gpu --num_machines 2 --num_processes 2"
    launch += f" --main_process_ip {ADDRESSES[0]} --main_process_port 29500 --machine_rank"
    command = "-m synth generate mixup --from s3://shared/photos --count 600 --out s3://shared/views --json"
    running = [start(*launch.split(), rank, *command.split()) for rank, start in enumerate(machines)]
    result, nothing = map(printed, running)
    alone = synth.generate("mixup", photos, count=600, out=tmp_path / "alone")
    assert (json.loads(result)["fingerprint"], nothing) == (alone.fingerprint, b"")
    assert all(any(home.glob("cache/uploads")) for home in tmp_path.glob("synth-*"))
