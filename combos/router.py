"""What all of a process's requests share when they route."""

import random
from collections.abc import Callable

from combos.plan import Need, Plan, plan
from combos.routes import Route
from combos.traffic import Traffic
from providers.clock import Clock
from providers.health import Health
from providers.repair import Lessons
from providers.transport import Transport


class Router:
    def __init__(self, transport: Transport, clock: Clock, on_health_change: Callable[[], None]) -> None:
        self.transport, self.clock = transport, clock
        self.health = Health(clock, on_health_change)
        self.traffic = Traffic()
        self.lessons = Lessons(clock)
        self.chance = random.Random()

    def plan(self, route: Route, need: Need) -> Plan:
        """Changes nothing, so the admin may ask too."""
        if route.balances:
            need.nonce = self.chance.randbytes(8)
        return plan(route, need, self.health.hold_on, self.traffic)
