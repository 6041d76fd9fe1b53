"""The interaction of layerprof.nn with Python threads, OpenMP teams and fork."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from layerprof import nn


def run_python(code):
    prelude = "import os, threading, time, numpy as np\nfrom layerprof import nn\n"
    process = subprocess.run(
        [sys.executable, "-c", prelude + code], capture_output=True, text=True, timeout=60
    )
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout.split()


@pytest.mark.parametrize("shared", [True, False], ids=["one layer", "a layer and isa each"])
def test_threads_get_their_own_results(shared):
    isas = nn.isas()
    layers = [nn.Conv((9, 9, 8), 20, 3, seed=1, threads=1, isa=isa) for isa in isas * 2]

    def check_outputs(index):
        inputs = np.random.default_rng(index).standard_normal((index + 1, 9, 9, 8))
        expected = nn.Conv((9, 9, 8), 20, 3, seed=1, impl="baseline").activate(inputs)
        for _ in range(30):
            outputs = layers[0 if shared else index].activate(inputs)
            assert np.allclose(outputs, expected)

    with ThreadPoolExecutor(len(layers)) as pool:
        list(pool.map(check_outputs, range(len(layers))))


def test_no_step_is_lost_when_threads_train_one_model():
    table = {"input": 50, "layers": [{"type": "fc", "outputs": 40}]}
    shared_model, serial_model = nn.Model(table, threads=1), nn.Model(table, threads=1)
    batch = (np.ones((8, 50)), np.arange(8))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: shared_model.train_step(*batch), range(200)))
    for _ in range(200):
        serial_model.train_step(*batch)
    assert np.array_equal(
        shared_model.parameters()["0.weights"], serial_model.parameters()["0.weights"]
    )


def test_python_runs_while_a_kernel_does():
    layer, inputs = nn.Fc(500, 500, impl="baseline"), np.ones((50, 500))
    gate, completions = threading.Event(), []
    other_thread = threading.Thread(target=lambda: completions.append(gate.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # the other thread then runs only if this one releases the GIL
    try:
        other_thread.start()
        gate.set()
        assert any(layer.activate(inputs) is not None and completions for _ in range(500))
    finally:
        sys.setswitchinterval(interval)
        other_thread.join()


@pytest.mark.slow
def test_team_size_forking_and_exit_under_a_daemon_thread():
    code = """
tasks = lambda: len(os.listdir("/proc/self/task"))
inputs = np.ones((8, 64))
layer = nn.Fc(64, 64, impl="b", threads=5)
before = tasks()
expected = layer.activate(inputs)
print(tasks() - before)

import signal, warnings
warnings.simplefilter("ignore")
if os.fork() == 0:
    signal.alarm(30)
    os._exit(not np.array_equal(layer.activate(inputs), expected))
print(os.wait()[1])

def spin():
    while True:
        layer.activate(inputs)
layer.threads = 1
threading.Thread(target=spin, daemon=True).start()
time.sleep(0.02)
"""
    assert run_python(code) == ["4", "0"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "call",
    [
        "model.predict(inputs)",
        "model.train_step(inputs, np.arange(8))",
        "layer.activate(inputs, out)",
    ],
)
def test_a_child_forked_during_another_threads_call_computes(call):
    code = f"""
import signal, warnings
warnings.simplefilter("ignore")
table = {{"input": 300, "layers": [{{"type": "fc", "outputs": 300}}]}}
model, layer = nn.Model(table, threads=2), nn.Fc(300, 300, threads=1)
inputs, out = np.ones((8, 300)), np.empty((8, 300))
def serve():
    while True:
        {call}
for _ in range(2):
    threading.Thread(target=serve, daemon=True).start()
for _ in range(5):
    time.sleep(0.01)
    if os.fork() == 0:
        signal.alarm(10)
        {call}
        nn.Model(table, isa="scalar").predict(inputs)
        os._exit(0)
    print(os.wait()[1])
"""
    assert run_python(code) == ["0"] * 5
