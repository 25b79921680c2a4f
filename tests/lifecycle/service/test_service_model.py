"""Whole lives of a service, in a model. `World` checks at each step what must always hold."""

import math
import random
from dataclasses import replace
from itertools import pairwise

import pytest

from skyiac.lifecycle.service.model import ClusterState
from tests.lifecycle.service.examples import VM, ZONES, spec
from tests.lifecycle.service.world import FAULTS, TICK, World

HOUR = 3600
MODES = ("rolling", "blue_green")


def settled(wanted, seed=0, kills=0.2, qps=1):
    world = World(wanted, seed, kills)
    world.qps = qps
    world.settle()
    return world


def sizes_under(trace, hours, least=1):
    """Returns each size that a service takes, with `trace` giving the requests a second by the hour."""
    world = settled(spec(least, 10, target_qps=10), qps=0)
    for tick in range(hours * HOUR // TICK):
        world.qps = max(trace(tick * TICK / HOUR), 0)
        world.tick()
        if tick % 4 == 0:
            world.round()
    return [size for _, size in world.sizes]


def turns(sizes):
    directions = [after > before for before, after in pairwise(sizes)]
    return sum(one != other for one, other in pairwise(directions))


@pytest.mark.parametrize(("mean", "noise"), [(30, 0.5), (30, 6), (34, 8)])
def test_noise_does_not_flap_even_at_a_boundary(mean, noise):
    generator = random.Random(1)
    sizes = sizes_under(lambda _: generator.gauss(mean, noise), 5)
    assert turns(sizes) == 0
    assert sizes[-1] in (3, 4)


def test_a_slow_drift_around_a_boundary_does_not_flap():
    sizes = sizes_under(lambda hour: 30 + 2 * math.sin(hour * math.tau / 1.5), 5)
    assert (turns(sizes), sizes[-1]) == (0, 4)


def test_short_spikes_move_nothing():
    assert sizes_under(lambda hour: 500 if hour % 0.25 < 0.05 else 5, 3) == [1]


def test_a_noisy_day_rises_once_and_falls_once():
    generator = random.Random(2)
    sizes = sizes_under(lambda hour: (40 - 38 * math.cos(hour * math.tau / 24)) * generator.gauss(1, 0.1), 24)
    assert (turns(sizes), max(sizes), sizes[-1]) == (1, 8, 1)


def test_load_takes_a_service_from_zero_and_back():
    assert sizes_under(lambda hour: 25 * (1 < hour < 2), 3, least=0) == [1, 0, 1, 3, 2, 1, 0]


@pytest.mark.parametrize("max_at_once", [None, 3, 4])
@pytest.mark.parametrize("mode", MODES)
def test_an_update_during_an_update_converges(mode, max_at_once):
    for seed in range(4):
        world = settled(spec(3, update=mode, max_at_once=max_at_once), seed)
        for seconds in (60 * seed + 60, 0):
            world.up()
            world.run(seconds)
        while not world.round().is_settled:
            world.tick()
            assert world.now < 1_000_000 + 5 * HOUR
            assert len(world.serving()) >= 3 or max_at_once
            assert len(world.versions(world.serving())) <= 1 or mode == "rolling"
        assert (world.versions(), len(world.serving())) == ({3}, 3)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("mode", MODES)
def test_a_bad_version_is_rolled_back_and_costs_no_old_replica(mode, fault):
    world = settled(spec(2, update=mode))
    old = world.serving()
    world.up(fault)
    world.settle()
    assert (world.rollbacks, world.rollout.version, world.serving()) == (1, 1, old)


def test_with_no_room_a_bad_version_costs_one_old_replica():
    world = settled(spec(3, max_at_once=3))
    old = world.serving()
    world.up("never listens")
    world.settle()
    assert (world.rollbacks, len(old & world.serving()), len(world.serving())) == (1, 2, 3)


def test_a_version_that_has_begun_to_fail_bills_for_little_of_the_day():
    world = settled(spec(2))
    world.faults[1] = "never listens"
    for cluster in world.clusters.values():
        cluster.fault = "never listens"
    world.run(10 * HOUR, every=120)
    billed = 0
    for _ in range(120):
        world.run(300, every=300)
        billed += len(world.clusters)
    assert 0 < billed / (2 * 120) < 0.25


def test_a_front_that_is_cut_off_for_a_while_costs_one_replica():
    world = settled(spec(4))
    old, world.is_cut_off = world.serving(), True
    world.run(3000)
    world.is_cut_off = False
    world.settle()
    assert len(old & world.serving()) == 3


def random_spec(generator):
    least = generator.randint(0, 2)
    keys = {"update": generator.choice(MODES), "overprovision": generator.choice([0, 0, 1]), "target_qps": 1}
    keys |= {"upscale_delay": 60, "downscale_delay": 240, "initial_delay": 400}
    if generator.random() < 0.5:
        return spec(least, 4, max_at_once=generator.choice([None, 1, 3, 5]), **keys)
    keys |= {name: generator.random() < 0.6 for name in ("dynamic_on_demand", "spreads_spot")}
    return spec(least, 4, (*ZONES, VM), base_on_demand=generator.randint(0, 2), **keys)


def disturb(world, generator):
    cluster = generator.choice([*world.clusters.values(), None])
    match generator.choice(["up", "bad up", "load", "load", "bounds", "preempt", "hang", "anew", "silent"]):
        case "up":
            world.up(update=generator.choice(MODES))
        case "bad up":
            world.up(generator.choice(("setup", "exits", "never listens")))
        case "load":
            world.qps = generator.choice([0, 0.5, 2.5, 9])
        case "bounds":
            world.spec = replace(world.spec, scaling=replace(world.spec.scaling, min_replicas=generator.randint(0, 4)))
        case "preempt" if cluster and not cluster.ended:
            cluster.ended = ClusterState.PREEMPTED
        case "hang" if cluster:
            cluster.fault = "never listens"
        case "anew":
            world.make_front_anew()
        case "silent":
            world.is_silent = not world.is_silent


def live_through(seed):
    generator = random.Random(seed)
    world = World(random_spec(generator), seed, kills=0.15)
    most = 4 + world.spec.scaling.overprovision
    for _ in range(15):
        disturb(world, generator)
        for _ in range(generator.randint(0, 10)):
            world.run(seconds := generator.choice([TICK] * 9 + [900]), every=seconds)
            staying = [
                number for number, each in world.clusters.items() if not each.ended and number not in world.drained
            ]
            assert len(staying) <= most * (3 + world.spec.scaling.dynamic_on_demand)
    world.is_silent, world.kills = False, 0
    world.up()
    world.run(2 * HOUR, every=240)
    world.settle()
    assert world.versions() <= {world.last_version}
    stored, serving = world.rollout, world.serving()
    world.run(600, every=120)
    assert (world.rollout, world.serving(), set(world.clusters)) == (stored, serving, serving)


def test_any_life_keeps_the_rules_and_reaches_a_fixed_point():
    for seed in range(20):
        live_through(seed)


@pytest.mark.full
@pytest.mark.parametrize("first", range(20, 620, 100))
def test_many_more_lives(first):
    for seed in range(first, first + 100):
        live_through(seed)
