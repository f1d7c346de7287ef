"""Notes each stage that a run reaches, and holds the run at the one that HOLD_AT names."""

import os
import sys
import threading
from pathlib import Path


def reach(stage):
    with Path(__file__).with_name("stages.log").open("a") as log:
        print(stage, file=log)
    while os.environ.get("HOLD_AT") == stage:
        threading.Event().wait(0.1)  # An endless wait would miss a signal that comes as it begins.


if __name__ == "__main__":
    Path(sys.argv[1], "début.txt").write_text("whole")
    reach("fixture set")
    Path(sys.argv[1], "fin.txt").write_text("whole")
