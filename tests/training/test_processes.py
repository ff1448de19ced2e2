"""The trainer as real processes on 127.0.0.1, which are signalled, killed and short of room."""

import http.server
import os
import signal
import socket
import subprocess
import sys
import threading
import time

import jax
import pytest

pytestmark = pytest.mark.trains


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def start(toy, tmp_path):
    """Starts a job of the toy task, and gives its processes."""
    started = []

    def start(workdir, *flags, processes=1, devices=1, env=()):
        command = [sys.executable, toy.path, f"--config={toy.path}", f"--workdir={workdir}", *flags]
        cluster = [f"--coordinator=127.0.0.1:{free_port()}", f"--processes={processes}"]
        settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices), **dict(env)}
        settings["PYTHONPATH"] = str(toy.path.parents[2])  # This checkout, whichever one is installed.
        options = {"cwd": tmp_path, "env": os.environ | settings, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        for index in range(processes):
            own = [*cluster, f"--process_id={index}"] if processes > 1 else []
            started.append(subprocess.Popen([*command, *own], text=True, **options))
        return started[-processes:]

    yield start
    for process in started:
        process.kill()


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()
        time.sleep(0.001)


def test_a_signal_to_one_process_saves_all_and_another_topology_resumes(toy, start, tmp_path, unbroken):
    run = tmp_path / "run"
    job = start(run, "--config.shard_state", processes=2, devices=2, env={"SECONDS_TO_LOAD": "0.1"})
    wait_until((run / "checkpoints/first/10").exists, job[0])
    job[1].terminate()
    (_, leader), (_, other) = (process.communicate(timeout=120) for process in job)
    assert [process.returncode for process in job] == [143, 143], leader + other
    assert "4 x cpu in 2 processes" in leader
    assert "Saved at step" in leader
    assert "Saved at step" not in other
    assert [path.read_text() for path in tmp_path.glob("loaded-*")] == ["16", "16"]
    toy.train(run)
    assert toy.numbers(run).expected == toy.numbers(unbroken)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="its processes run on the CPU, and must match bit for bit")
def test_a_kill_in_a_save_and_a_full_disk_lose_nothing(toy, start, tmp_path, unbroken):
    run = tmp_path / "run"
    (job,) = start(run)
    wait_until(lambda: any(run.glob("checkpoints/second/[23]*tmp*")), job)
    job.kill()
    assert job.wait() == -signal.SIGKILL
    (job,) = start(run, env={"LARGEST_FILE": "10000"})
    last_line = job.communicate(timeout=120)[1].splitlines()[-1]
    assert job.returncode == 1, last_line
    assert "cannot save step" in last_line
    assert "is kept" in last_line
    toy.train(run)
    assert toy.outcome(run) == toy.outcome(unbroken)


def test_two_processes_resume_in_a_bucket(toy, start, bucket, tmp_path, unbroken):
    toy.train(tmp_path / "run", stop_after=43)
    bucket.upload(tmp_path / "run", "run")
    job = start("gs://bucket/run", "--config.shard_state", processes=2, env=bucket.environment)
    (table, log), (silence, _) = (process.communicate(timeout=200) for process in job)
    assert [process.returncode for process in job] == [0, 0], log
    assert "Resuming from step 43" in log
    assert "error" in table  # The toy's score.
    assert "error" not in silence
    assert toy.numbers(bucket.download("run", tmp_path / "back")).expected == toy.numbers(unbroken)


def test_a_bucket_that_refuses_gets_a_message(commands, bucket):
    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(401)

    with http.server.HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = bucket.environment | {"STORAGE_EMULATOR_HOST": f"http://127.0.0.1:{server.server_port}"}
        message = commands.fail("evaluate", "--model=gs://bucket/run", "--data=any", env=env)
        server.shutdown()
    assert "credentials" in message


def test_processes_with_different_data_all_refuse(toy, start, tmp_path):
    job = start(tmp_path / "run", processes=2, env={"UNEQUAL_TESTS": "1"})
    for process in job:
        assert "The processes have different data" in process.communicate(timeout=120)[1]
    assert [process.returncode for process in job] == [1, 1]
    assert not (tmp_path / "run/results.json").exists()
