import time


def eventually(probe, timeout=60, longest_pause=0.25):
    """Poll `probe` until it gives something true, and give that. The time-out only ends a test that has failed."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (result := probe()):
        assert time.monotonic() < deadline, f"still {result!r} after {timeout} s"
        time.sleep(pause)
        pause = min(pause * 1.5, longest_pause)
    return result
