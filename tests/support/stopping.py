"""A trainer that saves on SIGTERM, and the ways in which scripts start one."""

SAVED = "saving\nsaved after 1 signal\n"

# Saving takes a while, and needs the reader of its output and any workers. The argument is their start method.
TRAINER = """
import multiprocessing, signal, sys, time

def work(requests, replies):
    for number in iter(requests.get, None):
        replies.put(number)

if __name__ == "__main__":
    signals = []
    signal.signal(signal.SIGTERM, lambda *_: signals.append(1))
    how = sys.argv[1] if sys.argv[1:] else None
    if how == "pool":
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        pool = multiprocessing.Pool(2)
        signal.signal(signal.SIGTERM, lambda *_: signals.append(1))
    elif how:
        context = multiprocessing.get_context(how)
        requests, replies = context.Queue(), context.Queue()
        worker = context.Process(target=work, args=(requests, replies))
        worker.start()
        requests.put(1), replies.get()
    workers = multiprocessing.active_children()
    print("ready")
    while not signals:
        time.sleep(0.01)
    print("saving")
    time.sleep(0.7)
    assert all(each.is_alive() for each in workers)
    if how == "pool":
        assert pool.map(abs, [-1]) == [1]
        pool.close(), pool.join()
    elif how:
        requests.put(None), worker.join()
    print(f"saved after {len(signals)} signal")
"""

LAUNCHER = """
import signal, subprocess, sys

how, *argv = sys.argv[1:]
handlers = {
    "ignore": signal.SIG_IGN,
    "swallow": lambda *_: None,
    "forward": lambda *_: child.terminate(),
    "forward-and-exit": lambda *_: (child.terminate(), sys.exit()),
    "exit": lambda *_: sys.exit(),
}
signal.signal(signal.SIGTERM, handlers.get(how, signal.SIG_DFL))
child = subprocess.Popen(argv, stdout=subprocess.PIPE if how == "relay" else None, text=True)
for line in child.stdout or ():
    print(line, end="")
child.wait()
if how == "plain":
    print("next")
"""

PROGRAMS = {"train.py": TRAINER, "launch.py": LAUNCHER, "inner.sh": "python3 train.py 2>&1 | tee log\necho next\n"}

_TRAIN = "python3 train.py"
_IN_TERMINAL = f"sh -c 'stty -onlcr; exec {_TRAIN}'"  # Or the terminal would end each line with a carriage return.
SCRIPTS = {
    "tee": (f"{_TRAIN} 2>&1 | tee log; echo next", ""),
    "long pipeline": (f"yes | {_TRAIN} | cat | while read -r line; do echo $line; done; echo next", ""),
    "slow reader": (f"{_TRAIN} | (cat; sleep 0.3; echo flushed); echo next", "flushed\n"),
    "process substitution": (f"{_TRAIN} > >(tee log) 2>&1; echo next", ""),
    "script's output": (f"exec > >(tee log); trap 'echo cleaned' EXIT; {_TRAIN}; echo next", "cleaned\n"),
    "named pipe": (f"rm -f fifo; mkfifo fifo; cat fifo & {_TRAIN} >fifo; echo next", ""),
    "relay into a pipe": (f"python3 launch.py relay {_TRAIN} | tee log; echo next", ""),
    "terminal": (f"python3 -c 'import pty, sys; pty.spawn(sys.argv[1:])' {_IN_TERMINAL} | tee log; echo next", ""),
    "fork": (f"{_TRAIN} fork; echo next", ""),
    "spawn": (f"{_TRAIN} spawn; echo next", ""),
    "pool": (f"{_TRAIN} pool | tee log; echo next", ""),
    "timeout": (f"timeout 1000 {_TRAIN} spawn | tee log; echo next", ""),
    "nested scripts": ("timeout 1000 bash -c 'sh inner.sh; echo next'; echo next", ""),
    "loop": (f"for seed in 1 2; do {_TRAIN}; done", ""),
    "background": (f"{_TRAIN} | tee log & wait; echo next", ""),
    "daemon": (f"(setsid {_TRAIN} &); sleep 1000; echo next", ""),
    "trap": (f"trap 'echo trapped; exit' TERM; {_TRAIN} | tee log; echo next", "trapped\n"),
    "forwarding trap": (f"trap 'kill $!; wait $!; echo waited; exit' TERM; {_TRAIN} & wait", "waited\n"),
    "trap that leaves": (f"trap exit TERM; timeout 1000 {_TRAIN} & wait", ""),
    "exit trap": (f"trap 'echo cleaned; kill 0' EXIT; {_TRAIN} | tee log; echo next", "cleaned\n"),
    **{
        f"launcher: {how}": (f"python3 launch.py {how} {_TRAIN}; echo next", "")
        for how in ("plain", "ignore", "relay", "forward", "forward-and-exit", "exit")
    },
}
"""The scripts by name, each with what its log has after `SAVED`."""


def write_programs(directory):
    directory.mkdir(parents=True, exist_ok=True)
    for name, text in PROGRAMS.items():
        (directory / name).write_text(text)
