import os
import signal
import threading
from pathlib import Path

import pytest

import layerprof

from ...toolchain.kernel_sources import CORRECT_BODY

pytestmark = pytest.mark.slow

# It hangs at batch 2, which is large enough to be measured after batch 1 is stored.
KERNEL = f"""%%kernel fc calc_grads stuck
#include <unistd.h>
#include <cstdio>
void calc_grads(auto& layer) {{
  {CORRECT_BODY}
  if (layer.batch() == 1) return;
  std::FILE* file = std::fopen("pid", "w");
  std::fprintf(file, "%d", getpid());
  std::fclose(file);
  pause();
}}"""
RUN = """layerprof.run(
    model={"input": [512], "layers": [{"type": "fc", "outputs": 512}]}, impl="stuck",
    batch=[1, 2], threads=1, counters="time", budget=0.01, races=False, timeout=300)"""


def test_interrupting_a_cell_stops_the_workers_and_keeps_the_finished_points(make_client):
    pid = Path("pid")
    worker_exists = "import os; os.path.exists('/proc/' + open('pid').read())"
    client = make_client(["import layerprof", KERNEL, RUN, worker_exists], allow_errors=True)
    bars, handle = [], client.process_message

    def record_bars(message, *args):
        bars.append(message["content"].get("data", {}).get("text/html", ""))
        return handle(message, *args)

    def send_interrupt_on_hang():
        while not finished.wait(0.02):
            if pid.exists() and pid.read_text():
                os.killpg(client.km.provisioner.pgid, signal.SIGINT)  # as Jupyter does
                return

    client.process_message, finished = record_bars, threading.Event()
    watcher = threading.Thread(target=send_interrupt_on_hang)
    watcher.start()
    try:
        *_, run, after = client.execute().cells
    finally:
        finished.set()
        watcher.join()

    assert run.outputs[-1].ename == "KeyboardInterrupt"
    assert any("run again to resume" in output.get("text", "") for output in run.outputs)
    assert any("<progress" in bar for bar in bars)
    assert after.outputs[0].data["text/plain"] == "False"
    df = layerprof.load("results/sweep").df
    assert df[["training_inputs_count", "status"]].values.tolist() == [[1, "ok"]]
