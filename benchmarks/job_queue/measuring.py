import time


def timed(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def verdict(measure, value, *, at_least=None, at_most=None):
    is_met = value >= at_least if at_most is None else value <= at_most
    target = f"at least {at_least}" if at_most is None else f"at most {at_most}"
    print(f"{measure:<52}{value:8.2f}   target {target}: {'met' if is_met else 'MISSED'}")
