"""Real coding agents, each through a real gateway to a fake upstream of every protocol: `make clients`."""
